//! Checks messages as OpenAI's API writes them, and gives them the form that templates expect.

use serde_json::{Map, Value};

use super::bad;
use crate::Result;

/// The names that servers give to a turn's reasoning. The first that is present counts.
const REASONING_KEYS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];
/// OpenAI's answers carry these even when they are empty, and clients send the answers back.
const KEYS_OF_ANSWERS: [&str; 4] = ["refusal", "annotations", "audio", "function_call"];
/// An error quotes this many characters of a client's text.
const QUOTED_CHARACTERS: usize = 40;

pub(super) fn message(index: usize, message: Value) -> Result<Value> {
    let place = format!("messages[{index}]");
    let fields = object(&place, message)?;
    require(&place, &fields, "role")?;
    if !fields.contains_key("content") && !fields.contains_key("tool_calls") {
        return Err(bad(place, "has no `content`"));
    }
    let mut checked = Map::new();
    for (key, value) in fields {
        let inner = || format!("{place}.{key}");
        let is_empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        let value = match key.as_str() {
            "content" => content(&inner(), value)?,
            "tool_calls" => tool_calls(&inner(), value)?,
            "role" | "name" | "tool_call_id" => optional_string(&inner(), value)?,
            key if REASONING_KEYS.contains(&key) => optional_string(&inner(), value)?,
            key if KEYS_OF_ANSWERS.contains(&key) && is_empty => Value::Null,
            _ => {
                return Err(unknown_key(
                    &place,
                    &key,
                    "role, content, name, tool_calls, tool_call_id, reasoning_content",
                ));
            }
        };
        // transformers drops these too, as many templates would print `None`.
        if !value.is_null() {
            checked.insert(key, value);
        }
    }
    // Templates read it under either of two names.
    if let Some(reasoning) = REASONING_KEYS.iter().find_map(|&key| checked.get(key)).cloned() {
        checked.entry("thinking").or_insert_with(|| reasoning.clone());
        checked.insert("reasoning_content".into(), reasoning);
    }
    Ok(checked.into())
}

/// The `arguments` of every call in checked messages.
pub(super) fn arguments(messages: &mut [Value]) -> impl Iterator<Item = &mut Value> {
    let calls = messages.iter_mut().filter_map(|message| message.get_mut("tool_calls")?.as_array_mut()).flatten();
    calls.filter_map(|call| call.get_mut("function")?.get_mut("arguments"))
}

/// Replaces a string by the object that it holds.
pub(super) fn parse_arguments(arguments: &mut Value) {
    if let Some(Ok(fields)) = arguments.as_str().map(parsed) {
        *arguments = fields.into();
    }
}

/// A call of a function without parameters may come with an empty string.
fn parsed(arguments: &str) -> serde_json::Result<Map<String, Value>> {
    if arguments.trim().is_empty() { Ok(Map::new()) } else { serde_json::from_str(arguments) }
}

fn content(place: &str, content: Value) -> Result<Value> {
    match content {
        Value::Null | Value::String(_) => Ok(content),
        Value::Array(parts) => {
            let texts =
                parts.into_iter().enumerate().map(|(index, part)| text_part(&format!("{place}[{index}]"), part));
            Ok(texts.collect::<Result<Vec<_>>>()?.join("\n").into())
        }
        _ => Err(bad(place, "must be a string, a list of text parts or null")),
    }
}

fn text_part(place: &str, part: Value) -> Result<String> {
    let fields = object(place, part)?;
    let kind = string_field(place, &fields, "type")?;
    if kind != "text" {
        return Err(bad(place, format!("has the type `{}`, and only `text` parts are supported", quoted(kind))));
    }
    allow_only(place, &fields, &["type", "text"])?;
    Ok(string_field(place, &fields, "text")?.to_owned())
}

fn tool_calls(place: &str, calls: Value) -> Result<Value> {
    match calls {
        Value::Null => Ok(calls),
        Value::Array(calls) => {
            calls.into_iter().enumerate().map(|(index, call)| tool_call(&format!("{place}[{index}]"), call)).collect()
        }
        _ => Err(bad(place, "must be a list")),
    }
}

fn tool_call(place: &str, call: Value) -> Result<Value> {
    let call = object(place, call)?;
    // A call that was put together from a stream has an `index`.
    allow_only(place, &call, &["id", "type", "function", "index"])?;
    for key in ["id", "type"] {
        optional_string(&format!("{place}.{key}"), call.get(key).cloned().unwrap_or_default())?;
    }
    let function = require(place, &call, "function")?;
    let place = format!("{place}.function");
    let function = function.as_object().ok_or_else(|| bad(&place, "must be an object"))?;
    allow_only(&place, function, &["name", "arguments"])?;
    string_field(&place, function, "name")?;
    let problem = match function.get("arguments") {
        None | Some(Value::Object(_)) => None,
        Some(Value::String(text)) => parsed(text)
            .err()
            .map(|error| format!("does not hold a JSON object (line {}, column {})", error.line(), error.column())),
        Some(_) => Some("must be an object, or a string that holds one".into()),
    };
    match problem {
        Some(problem) => Err(bad(format!("{place}.arguments"), problem)),
        None => Ok(call.into()),
    }
}

fn object(place: &str, value: Value) -> Result<Map<String, Value>> {
    match value {
        Value::Object(fields) => Ok(fields),
        _ => Err(bad(place, "must be an object")),
    }
}

fn optional_string(place: &str, value: Value) -> Result<Value> {
    if value.is_string() || value.is_null() { Ok(value) } else { Err(bad(place, "must be a string")) }
}

fn require<'a>(place: &str, fields: &'a Map<String, Value>, key: &str) -> Result<&'a Value> {
    fields.get(key).filter(|value| !value.is_null()).ok_or_else(|| bad(place, format!("has no `{key}`")))
}

fn string_field<'a>(place: &str, fields: &'a Map<String, Value>, key: &str) -> Result<&'a str> {
    require(place, fields, key)?.as_str().ok_or_else(|| bad(format!("{place}.{key}"), "must be a string"))
}

fn allow_only(place: &str, fields: &Map<String, Value>, keys: &[&str]) -> Result<()> {
    match fields.keys().find(|key| !keys.contains(&key.as_str())) {
        Some(key) => Err(unknown_key(place, key, &keys.join(", "))),
        None => Ok(()),
    }
}

fn unknown_key(place: &str, key: &str, known: &str) -> crate::Error {
    bad(place, format!("has the unknown key `{}`; it takes {known}", quoted(key)))
}

fn quoted(text: &str) -> String {
    text.chars().take(QUOTED_CHARACTERS).collect()
}
