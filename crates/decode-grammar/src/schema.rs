//! Checks a JSON Schema's keywords, since llguidance skips those it does not know.

use serde_json::{Map, Value, json};

use crate::{Error, Result};

pub(crate) const KIND: &str = "JSON Schema";

/// llguidance keeps counts in 32 bits.
const MAX_COUNT: u64 = i32::MAX as u64;

/// Compiling an object takes time in the square of its properties.
const MAX_PROPERTIES: usize = 1000;

/// What a keyword's value is.
enum Role {
    /// A schema, or a list of them.
    Schemas,
    /// An object whose values are schemas.
    NamedSchemas,
    Count,
    /// Values to produce exactly.
    Literal,
    /// Anything else that llguidance enforces or needs.
    Plain,
    /// Something that does not limit the instance.
    Annotation,
}

fn role(keyword: &str, value: &Value) -> Option<Role> {
    Some(match keyword {
        "allOf" | "anyOf" | "oneOf" | "items" | "prefixItems" | "additionalItems" | "additionalProperties" => {
            Role::Schemas
        }
        "properties" | "patternProperties" | "$defs" | "definitions" => Role::NamedSchemas,
        "minItems" | "maxItems" | "minLength" | "maxLength" | "minProperties" | "maxProperties" => Role::Count,
        "const" | "enum" => Role::Literal,
        "type" | "required" | "pattern" | "format" | "$ref" | "$id" | "$anchor" => Role::Plain,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => Role::Plain,
        "$schema" | "$comment" | "id" | "title" | "description" | "default" | "example" | "examples" => {
            Role::Annotation
        }
        "deprecated" | "readOnly" | "writeOnly" | "contentMediaType" | "contentEncoding" | "discriminator" => {
            Role::Annotation
        }
        "uniqueItems" if value == false => Role::Annotation,
        _ if keyword.starts_with("x-") && keyword != "x-guidance" => Role::Annotation,
        _ => return None,
    })
}

/// Parses and checks `source`, and sets the white space. The parser refuses nesting past 128 levels.
pub(crate) fn prepare(source: &str, mut ignored: Option<&mut Vec<String>>) -> Result<Value> {
    let mut schema = match serde_json::from_str(source) {
        Ok(Value::Object(schema)) => schema,
        Ok(Value::Bool(true)) => Map::new(),
        Ok(Value::Bool(false)) => return Err(invalid("`false` matches nothing".into())),
        Ok(_) => return Err(invalid("a schema is a JSON object, such as {\"type\": \"string\"}".into())),
        Err(error) => return Err(invalid(format!("it cannot be read as JSON: {error}"))),
    };
    let options = schema.shift_remove("x-guidance");
    clean(&mut schema, "#", &mut ignored)?;
    let one_line = || json!({"whitespace_flexible": false, "item_separator": ", ?", "key_separator": ": ?"});
    schema.insert("x-guidance".into(), options.unwrap_or_else(one_line));
    Ok(Value::Object(schema))
}

/// Refuses keywords that would not be enforced, and drops annotations.
fn clean(schema: &mut Map<String, Value>, path: &str, ignored: &mut Option<&mut Vec<String>>) -> Result<()> {
    schema.retain(|keyword, value| !matches!(role(keyword, value), Some(Role::Annotation)));
    if let Some(ignored) = ignored {
        schema.retain(|keyword, value| {
            let is_known = role(keyword, value).is_some();
            if !is_known && !ignored.contains(keyword) {
                ignored.push(keyword.clone());
            }
            is_known
        });
    }
    for (keyword, value) in schema {
        let inner = format!("{path}/{keyword}");
        match (role(keyword, value), value) {
            (None, _) => return Err(Error::UnsupportedKeyword { keyword: keyword.clone(), path: path.into() }),
            (Some(Role::Schemas), Value::Array(list)) => {
                for (index, schema) in list.iter_mut().enumerate() {
                    clean_value(schema, &format!("{inner}/{index}"), ignored)?;
                }
            }
            (Some(Role::Schemas), schema) => clean_value(schema, &inner, ignored)?,
            (_, Value::Object(named)) if keyword == "properties" && named.len() > MAX_PROPERTIES => {
                return Err(invalid(format!("{inner} has {} entries and the limit is {MAX_PROPERTIES}", named.len())));
            }
            (Some(Role::NamedSchemas), Value::Object(named)) => {
                for (name, schema) in named {
                    clean_value(schema, &format!("{inner}/{name}"), ignored)?;
                }
            }
            (Some(Role::NamedSchemas), _) => return Err(invalid(format!("{inner} must be an object of schemas"))),
            (Some(Role::Count), count) if count.as_u64().is_none_or(|count| count > MAX_COUNT) => {
                return Err(invalid(format!("{inner} must be a whole number from 0 to {MAX_COUNT}")));
            }
            (Some(Role::Literal), value) if would_be_rounded(value) => {
                return Err(invalid(format!("{inner} has a number beyond 2^53, which would be rounded; use a string")));
            }
            _ => {}
        }
    }
    Ok(())
}

fn clean_value(schema: &mut Value, path: &str, ignored: &mut Option<&mut Vec<String>>) -> Result<()> {
    match schema {
        Value::Object(schema) => clean(schema, path, ignored),
        Value::Bool(_) => Ok(()),
        _ => Err(invalid(format!("{path} must be a schema: an object, true or false"))),
    }
}

/// llguidance reads every number as a double.
fn would_be_rounded(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_i128().is_some_and(|whole| whole.unsigned_abs() > 1 << 53),
        Value::Array(items) => items.iter().any(would_be_rounded),
        Value::Object(entries) => entries.values().any(would_be_rounded),
        _ => false,
    }
}

fn invalid(cause: String) -> Error {
    Error::Invalid { kind: KIND, cause }
}
