//! How the values of flags are read.

use std::ffi::OsString;

use decode_engine::TokenId;
use serde::de::DeserializeOwned;

/// The flags that stand alone or take `true` or `false`.
const SWITCHES: [&str; 9] = [
    "--chat",
    "--continue-final-message",
    "--do-sample",
    "--early-stopping",
    "--lenient-schema",
    "--prompt-logprobs",
    "--skip-special-tokens",
    "--split-special-tokens",
    "--token-healing",
];

/// Parses a flag's number. JSON has no NaN or infinity, so such a flag would otherwise read as not set.
pub(crate) fn finite(text: &str) -> Result<f64, String> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(|| "expected a finite number".into())
}

/// Parses a flag that holds JSON.
pub(crate) fn json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    const EXPECTED: &str = "expected JSON, as in a request";
    decode_engine::json::check(text, decode_engine::json::MAX_VALUES)
        .map_err(|error| format!("{EXPECTED}: {error}"))?;
    serde_json::from_str(text).map_err(|error| format!("{EXPECTED}: {error}"))
}

/// Token ids, with or without the brackets around them.
pub(crate) fn ids(text: &str) -> Result<Vec<TokenId>, String> {
    json(&if text.trim_start().starts_with('[') { text.to_owned() } else { format!("[{text}]") })
}

/// Turns `--do-sample false` into `--do-sample=false`. These flags also stand alone, and only the word after one tells
/// its value from a prompt.
pub(crate) fn join_switch_values(args: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let is_one_of = |arg: &OsString, words: &[&str]| words.iter().any(|word| arg.eq_ignore_ascii_case(word));
    let mut joined: Vec<OsString> = Vec::new();
    for arg in args {
        match joined.last_mut().filter(|last| is_one_of(last, &SWITCHES)) {
            Some(flag) if is_one_of(&arg, &["true", "false", "never"]) => {
                flag.extend(["=".into(), arg.to_ascii_lowercase()])
            }
            _ => joined.push(arg),
        }
    }
    joined
}
