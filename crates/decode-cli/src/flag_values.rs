//! How the values of flags are read.

use std::ffi::OsString;

use decode_engine::TokenId;
use serde::de::DeserializeOwned;

/// What may follow a switch, which is a flag that can also stand alone.
const SWITCH_VALUES: [&str; 3] = ["true", "false", "never"];

/// Parses a flag's number. JSON has no NaN or infinity, so such a flag would otherwise read as not set.
pub(crate) fn finite(text: &str) -> Result<f64, String> {
    match text.trim().parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        _ => Err("expected a finite number".into()),
    }
}

/// Parses a flag that holds JSON.
pub(crate) fn json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    decode_engine::json::check(text, decode_engine::json::MAX_VALUES).map_err(|error| error.to_string())?;
    serde_json::from_str(text).map_err(|error| format!("expected JSON, as in a request: {error}"))
}

/// Token ids, with or without the brackets around them.
pub(crate) fn ids(text: &str) -> Result<Vec<TokenId>, String> {
    if text.trim_start().starts_with('[') { json(text) } else { json(&format!("[{text}]")) }
}

/// Turns `--do-sample false` into `--do-sample=false`. A switch can also stand alone, so only the word after it tells its
/// value from a prompt.
pub(crate) fn join_switch_values(command: &clap::Command, args: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let switches = switches(command);
    let mut joined: Vec<OsString> = Vec::new();
    for arg in args {
        if let Some(flag) = joined.last_mut()
            && switches.iter().any(|switch| flag.eq_ignore_ascii_case(switch))
            && SWITCH_VALUES.iter().any(|value| arg.eq_ignore_ascii_case(value))
        {
            flag.push("=");
            flag.push(arg.to_ascii_lowercase());
        } else {
            joined.push(arg);
        }
    }
    joined
}

/// The names of the switches, which are the flags whose value clap takes only after `=`.
fn switches(command: &clap::Command) -> Vec<String> {
    let flags = command.get_subcommands().flat_map(clap::Command::get_arguments);
    let names = flags.filter(|flag| flag.is_require_equals_set()).filter_map(clap::Arg::get_long);
    names.map(|name| format!("--{name}")).collect()
}
