//! Options that are both flags and request keys.

use std::ffi::OsString;

use anyhow::{Result, anyhow, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// The options of one request: its keys where they are set, and else the flags.
///
/// `T` must serialise every field, set or not, as that is how the known keys are found.
pub(crate) fn merge<T: Serialize + DeserializeOwned>(flags: &T, keys: Map<String, Value>) -> Result<T> {
    let Value::Object(mut merged) = serde_json::to_value(flags)? else { bail!("the flags are not a set of keys") };
    for (key, mut value) in keys {
        let Some(flag) = merged.get_mut(&key) else {
            let known = merged.keys().map(String::as_str).chain(["id", "category"]);
            let key: String = key.chars().take(80).collect();
            bail!("unknown key {key:?}; did you mean {:?}?", nearest(&key, known));
        };
        if !value.is_null() {
            make_whole(&mut value);
            *flag = value;
        }
    }
    serde_path_to_error::deserialize(Value::Object(merged)).map_err(|error| {
        // The message quotes the value, which can be as long as a line.
        anyhow!("{}: {}", error.path(), error.inner().to_string().chars().take(400).collect::<String>())
    })
}

fn nearest<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> &'a str {
    let key = key.to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&key, name) + strsim::normalized_damerau_levenshtein(&key, name);
    known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}

/// Turns 8.0 into 8: data frames write every number of a column with gaps that way.
fn make_whole(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|x| x.fract() == 0.0 && x.abs() < (1u64 << 53) as f64) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

/// Parses a flag's number. JSON has no NaN or infinity, so such a flag would otherwise read as not set.
pub(crate) fn finite(text: &str) -> Result<f64, String> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or_else(|| "expected a finite number".into())
}

/// Parses a flag that holds JSON.
pub(crate) fn json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| format!("expected JSON, as in a request: {error}"))
}

/// Turns `--do-sample false` into `--do-sample=false`. These flags also stand alone, and only the word after one tells
/// its value from a prompt.
pub(crate) fn join_switch_values(args: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let is_one_of = |arg: &OsString, words: &[&str]| words.iter().any(|word| arg.eq_ignore_ascii_case(word));
    let mut joined: Vec<OsString> = Vec::new();
    for arg in args {
        match joined.last_mut().filter(|last| is_one_of(last, &["--chat", "--do-sample", "--early-stopping"])) {
            Some(flag) if is_one_of(&arg, &["true", "false", "never"]) => {
                flag.extend(["=".into(), arg.to_ascii_lowercase()])
            }
            _ => joined.push(arg),
        }
    }
    joined
}
