//! What an unknown key, or text that is not JSON, may have been meant as.

use crate::{Error, Key};

/// An error quotes no more of a key than this.
const MAX_KEY_CHARS: usize = 80;

/// What Python and JavaScript write where JSON has no such thing, and what to do about it.
const NOT_JSON: [(&[&str], &str); 4] = [
    (&["NaN", "Infinity"], r#"JSON has no NaN or Infinity; in logits, write "nan", "inf" or "-inf" in quotes"#),
    (&["True", "False", "None"], "JSON spells these true, false and null"),
    (&["'"], "JSON puts text in double quotes"),
    (&["//", "/*", "#"], "JSON has no comments"),
];

/// Advice on what stands in `text` where the parser gave up.
pub(super) fn not_json(text: &str, error: &serde_json::Error) -> Option<&'static str> {
    let line = text.split('\n').nth(error.line().checked_sub(1)?)?;
    let rest = line.get(error.column().checked_sub(1)?..)?;
    let (_, advice) = NOT_JSON.iter().find(|(starts, _)| starts.iter().any(|start| rest.starts_with(start)))?;
    error.is_syntax().then_some(advice)
}

pub(super) fn shortened(key: &str) -> String {
    key.chars().take(MAX_KEY_CHARS).collect()
}

pub(crate) fn unknown_key<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let key = shortened(key);
    let (spelled, known) = (key.to_lowercase().replace('-', "_"), known.collect::<Vec<_>>());
    let hint = other_name(&spelled, &known).or_else(|| near_name(&spelled, &known));
    Error::UnknownKey { key, hint: hint.map(String::from) }
}

fn other_name<'a>(key: &str, known: &[&str]) -> Option<&'a str> {
    let ours = Key::all().find(|ours| ours.other_names().contains(&key))?.name();
    known.contains(&ours).then_some(ours)
}

/// The name that is within a slip or two of the fingers. In a short name, two slips make another word.
fn near_name<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    let slips = match key.len() {
        0..=2 => 0,
        3..=7 => 1,
        _ => 2,
    };
    let distances = known.iter().map(|&name| (strsim::damerau_levenshtein(key, name), name));
    distances.min_by_key(|&(distance, _)| distance).filter(|&(distance, _)| distance <= slips).map(|(_, name)| name)
}
