//! Checks messages as OpenAI's API writes them, and gives them the form that templates expect.

use serde_json::{Map, Value};

use super::bad;
use crate::Result;

/// The names that servers give to a turn's reasoning. The first that is present counts.
const REASONING_KEYS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];
/// Keys that clients send back with an answer, and that add nothing for the model: links into the text, and an SDK's
/// parsed copy of it.
const DERIVED_KEYS: [&str; 2] = ["annotations", "parsed"];
const KNOWN_KEYS: &str = "role, content, name, tool_calls, tool_call_id, reasoning_content, refusal";
/// An error quotes this many characters of a client's text.
const QUOTED_CHARACTERS: usize = 40;

pub(super) fn message(index: usize, message: Value) -> Result<Value> {
    let place = format!("messages[{index}]");
    let fields = object(&place, message)?;
    require(&place, &fields, "role")?;
    let names_content = fields.contains_key("content");
    let mut checked = Map::new();
    // transformers drops nulls too, as many templates would print `None`.
    for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
        let inner = format!("{place}.{key}");
        let value = match key.as_str() {
            "content" => content(&inner, value)?,
            "tool_calls" if value.as_array().is_some_and(Vec::is_empty) => continue,
            "tool_calls" => tool_calls(&inner, value)?,
            "role" | "name" | "tool_call_id" | "refusal" => string(&inner, value)?,
            key if REASONING_KEYS.contains(&key) => string(&inner, value)?,
            key if DERIVED_KEYS.contains(&key) => continue,
            _ => return Err(unknown_key(&place, &key, KNOWN_KEYS)),
        };
        checked.insert(key, value);
    }
    // A refusal is what the assistant said.
    if let Some(refusal) = checked.shift_remove("refusal") {
        let texts = [checked.get("content"), Some(&refusal)].into_iter().filter_map(|text| text?.as_str());
        let text = texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n");
        checked.insert("content".into(), text.into());
    }
    // Templates read it under either of two names.
    if let Some(reasoning) = REASONING_KEYS.iter().find_map(|&key| checked.get(key)).cloned() {
        checked.entry("thinking").or_insert_with(|| reasoning.clone());
        checked.insert("reasoning_content".into(), reasoning);
    }
    if !checked.contains_key("content") && !checked.contains_key("tool_calls") {
        if !names_content && !checked.contains_key("reasoning_content") {
            return Err(bad(place, "has no `content`"));
        }
        checked.insert("content".into(), "".into());
    }
    Ok(checked.into())
}

/// The `function` of each call of a checked message.
pub(super) fn functions(message: &mut Value) -> impl Iterator<Item = &mut Value> {
    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    calls.filter_map(|call| call.get_mut("function"))
}

fn content(place: &str, content: Value) -> Result<Value> {
    match content {
        Value::String(_) => Ok(content),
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
    if kind != "text" && kind != "refusal" {
        return Err(bad(place, format!("has the type `{}`, and only `text` parts are supported", quoted(kind))));
    }
    allow_only(place, &fields, &["type", kind])?;
    Ok(string_field(place, &fields, kind)?.to_owned())
}

fn tool_calls(place: &str, calls: Value) -> Result<Value> {
    let Value::Array(calls) = calls else { return Err(bad(place, "must be a list")) };
    calls.into_iter().enumerate().map(|(index, call)| tool_call(&format!("{place}[{index}]"), call)).collect()
}

fn tool_call(place: &str, call: Value) -> Result<Value> {
    let mut call = object(place, call)?;
    call.retain(|_, value| !value.is_null());
    // A call that was put together from a stream has an `index`.
    allow_only(place, &call, &["id", "type", "function", "index"])?;
    for key in ["id", "type"].into_iter().filter(|&key| call.contains_key(key)) {
        string_field(place, &call, key)?;
    }
    let function = function(&format!("{place}.function"), require(place, &call, "function")?.clone())?;
    call.insert("function".into(), function);
    Ok(call.into())
}

/// Its `arguments` become an object or a text that is not blank. That text may have been cut off.
fn function(place: &str, function: Value) -> Result<Value> {
    let mut function = object(place, function)?;
    function.retain(|key, value| !value.is_null() && key != "parsed_arguments");
    allow_only(place, &function, &["name", "arguments"])?;
    string_field(place, &function, "name")?;
    match function.get("arguments") {
        Some(Value::Object(_)) => {}
        Some(Value::String(text)) if !text.trim().is_empty() => {}
        None | Some(Value::String(_)) => drop(function.insert("arguments".into(), Map::new().into())),
        Some(_) => return Err(bad(format!("{place}.arguments"), "must be an object, or a string that holds one")),
    }
    Ok(function.into())
}

fn object(place: &str, value: Value) -> Result<Map<String, Value>> {
    match value {
        Value::Object(fields) => Ok(fields),
        _ => Err(bad(place, "must be an object")),
    }
}

fn string(place: &str, value: Value) -> Result<Value> {
    if value.is_string() { Ok(value) } else { Err(bad(place, "must be a string")) }
}

fn require<'a>(place: &str, fields: &'a Map<String, Value>, key: &str) -> Result<&'a Value> {
    fields.get(key).filter(|value| !value.is_null()).ok_or_else(|| bad(place, format!("has no `{key}`")))
}

fn string_field<'a>(place: &str, fields: &'a Map<String, Value>, key: &str) -> Result<&'a str> {
    require(place, fields, key)?.as_str().ok_or_else(|| bad(format!("{place}.{key}"), "must be a string"))
}

fn allow_only(place: &str, fields: &Map<String, Value>, keys: &[&str]) -> Result<()> {
    match fields.iter().find(|(key, value)| !value.is_null() && !keys.contains(&key.as_str())) {
        Some((key, _)) => Err(unknown_key(place, key, &keys.join(", "))),
        None => Ok(()),
    }
}

fn unknown_key(place: &str, key: &str, known: &str) -> crate::Error {
    bad(place, format!("has the unknown key `{}`; it takes {known}", quoted(key)))
}

pub(super) fn quoted(text: &str) -> String {
    text.chars().take(QUOTED_CHARACTERS).collect()
}
