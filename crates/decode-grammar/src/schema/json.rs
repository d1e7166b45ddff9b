//! A schema's text as a value.

use serde::Deserialize;
use serde_json::{Deserializer, Map, Value};

use super::invalid;
use crate::Result;

const MAX_DEPTH: usize = 128;

pub(super) fn parse(source: &str) -> Result<Value> {
    if depth(source) > MAX_DEPTH {
        return Err(invalid(format!("it is nested more than {MAX_DEPTH} levels deep; move parts of it to `$defs`")));
    }
    // serde_json's own limit is one level less.
    let mut reader = Deserializer::from_str(source);
    reader.disable_recursion_limit();
    match Value::deserialize(&mut reader).and_then(|root| reader.end().map(|()| root)) {
        Ok(Value::Bool(false)) => Err(invalid("`false` matches nothing")),
        Ok(Value::Object(keys)) => match wrapped_at(&keys) {
            Some(path) => {
                Err(invalid(format!("it is OpenAI's wrapper around a schema; pass the inner schema, at {path}")))
            }
            None => Ok(Value::Object(keys)),
        },
        Ok(root @ Value::Bool(true)) => Ok(root),
        Ok(_) => Err(invalid("a schema is a JSON object, such as {\"type\": \"string\"}")),
        Err(error) => Err(invalid(format!("it cannot be read as JSON: {error}"))),
    }
}

fn depth(source: &str) -> usize {
    let (mut depth, mut deepest) = (0_usize, 0);
    let (mut bytes, mut is_in_string) = (source.bytes(), false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Where the schema is, if `keys` only wrap one. Lenience would drop them all, and allow any JSON.
fn wrapped_at(keys: &Map<String, Value>) -> Option<&'static str> {
    let is_wrapper_key = |key: &String| ["name", "description", "strict", "type", "schema"].contains(&key.as_str());
    if keys.get("json_schema").is_some_and(|wrapper| wrapper.get("schema").is_some()) {
        return Some("#/json_schema/schema");
    }
    (keys.contains_key("schema") && keys.keys().all(is_wrapper_key)).then_some("#/schema")
}
