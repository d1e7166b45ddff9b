//! JSON as Python writes it, with numbers that JSON does not have.

use serde_json::{Map, Value};

/// transformers 5 writes such a number as `{"__float__": "Infinity"}`. Before that it wrote the bare word.
const TAG: &str = "__float__";
const WORDS: [&str; 3] = ["Infinity", "-Infinity", "NaN"];

pub(crate) fn parse_object(text: &str) -> serde_json::Result<Map<String, Value>> {
    let mut fields: Map<String, Value> = serde_json::from_str(&with_words_tagged(text))?;
    fields.values_mut().for_each(replace_tags);
    Ok(fields)
}

fn with_words_tagged(text: &str) -> String {
    let (mut tagged, mut copied) = (String::new(), 0);
    let (mut in_string, mut is_escaped) = (false, false);
    for (at, character) in text.char_indices() {
        in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        if !in_string
            && at >= copied
            && let Some(word) = WORDS.iter().find(|&word| text[at..].starts_with(word))
        {
            tagged += &format!(r#"{}{{"{TAG}":"{word}"}}"#, &text[copied..at]);
            copied = at + word.len();
        }
    }
    tagged + &text[copied..]
}

fn replace_tags(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(replace_tags),
        Value::Object(fields) => match fields.get(TAG).and_then(Value::as_str).filter(|_| fields.len() == 1) {
            Some("Infinity") => *value = f64::MAX.into(),
            Some("-Infinity") => *value = f64::MIN.into(),
            Some("NaN") => *value = "NaN".into(),
            _ => fields.values_mut().for_each(replace_tags),
        },
        _ => {}
    }
}
