//! How the keys that are more than a number or a string are written as flags.

use std::path::Path;

use serde_json::Value;

use crate::{flag_values, input};

pub(super) fn ids(text: &str) -> Result<Value, String> {
    Ok(flag_values::ids(text)?.into())
}

pub(super) fn list(text: &str) -> Result<Value, String> {
    Ok(flag_values::json::<Vec<Value>>(text)?.into())
}

pub(super) fn object(text: &str) -> Result<Value, String> {
    Ok(Value::Object(flag_values::json(text)?))
}

/// A word of JSON, such as `true` or `4`, or else a string.
pub(super) fn word(text: &str) -> Result<Value, String> {
    Ok(flag_values::json(text).unwrap_or_else(|_| text.into()))
}

/// A JSON list, or one text that stands for a list of one.
pub(super) fn text_or_list(text: &str) -> Result<Value, String> {
    if text.starts_with('[') { list(text) } else { Ok(vec![text].into()) }
}

pub(super) fn json_or_file(text: &str) -> Result<Value, String> {
    let inline = text.trim_start().starts_with(['{', '[']) || ["true", "false"].contains(&text);
    if inline {
        return flag_values::json(text);
    }
    let json = read(text)?;
    if json.trim().is_empty() { Err("the file is empty".into()) } else { flag_values::json(&json) }
}

pub(super) fn generation_config(text: &str) -> Result<Value, String> {
    if text == "model" { Ok(text.into()) } else { json_or_file(text) }
}

pub(super) fn lark_or_file(text: &str) -> Result<String, String> {
    // Every grammar has a rule, and so a colon.
    if text.contains(':') && !text.starts_with('@') && !Path::new(text).is_file() {
        Ok(text.into())
    } else {
        read(text)
    }
}

/// Reads a file, whose name may have an `@` before it, as curl writes it.
fn read(path: &str) -> Result<String, String> {
    input::text(Path::new(path.strip_prefix('@').unwrap_or(path))).map_err(|error| format!("{error:#}"))
}
