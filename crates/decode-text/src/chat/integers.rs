//! Carries integers beyond 64 bits through [`serde_json::Value`], which would round them, as strings with a prefix.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// A noncharacter, which Unicode keeps for a program's own use.
const PREFIX: char = '\u{fdd3}';

/// Matches each string and each number of a JSON text.
static LITERAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"?|[-0-9][-+.0-9eE]*"#).expect("the pattern is a constant"));

/// Rewrites a JSON text so that its integers beyond 64 bits survive parsing, and reach a chat template unchanged.
///
/// Each becomes a string that [`Chat`](crate::Chat) knows for a number. Use it on the text of messages, tools and
/// variables. A call's `arguments` in a string need no such care.
///
/// ```
/// use decode_text::{Chat, ChatTemplate, Message, keep_big_integers};
///
/// let tool = serde_json::from_str(&keep_big_integers(r#"{"maximum": 18446744073709551617}"#))?;
/// let chat = Chat::new(&[Message::new("user", "Hi")]).tools(vec![tool]);
/// assert_eq!(ChatTemplate::new("{{ tools | tojson }}").render(&chat)?, r#"[{"maximum": 18446744073709551617}]"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn keep_big_integers(json: &str) -> Cow<'_, str> {
    let fewest_digits = i64::MAX.ilog10() as usize + 1;
    if json.as_bytes().split(|byte| !byte.is_ascii_digit()).all(|digits| digits.len() < fewest_digits) {
        return json.into();
    }
    LITERAL.replace_all(json, |found: &Captures<'_>| match &found[0] {
        digits if is_big(digits) => format!("\"{PREFIX}{digits}\""),
        other => other.to_owned(),
    })
}

/// The digits of an integer that [`keep_big_integers`] has kept.
pub fn big_integer(value: &Value) -> Option<&str> {
    value.as_str()?.strip_prefix(PREFIX).filter(|digits| is_big(digits))
}

/// Replaces each integer that [`keep_big_integers`] has kept by the nearest float, for a reader that needs a number.
pub fn round_big_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(round_big_integers),
        Value::Object(fields) => fields.values_mut().for_each(round_big_integers),
        _ => {
            if let Some(number) = big_integer(value).and_then(|digits| digits.parse::<f64>().ok()) {
                *value = number.clamp(f64::MIN, f64::MAX).into();
            }
        }
    }
}

/// The JSON text of a value, with its big integers as numbers again.
pub(super) fn to_json_text(value: &Value) -> String {
    let unquote = |found: &Captures<'_>| {
        let digits = found[0].trim_matches('"').strip_prefix(PREFIX).filter(|digits| is_big(digits));
        digits.unwrap_or(&found[0]).to_owned()
    };
    LITERAL.replace_all(&value.to_string(), unquote).into_owned()
}

fn is_big(literal: &str) -> bool {
    let digits = literal.strip_prefix('-').unwrap_or(literal);
    let is_integer = !digits.is_empty() && !digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_integer && literal.parse::<i64>().is_err() && literal.parse::<u64>().is_err()
}
