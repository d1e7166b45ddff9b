//! How requests are read and numbers are written. The command shares this; it is not a stable interface.

mod hint;
mod strict;

pub use decode_text::keep_big_integers;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;
pub use strict::check;

pub(crate) use self::hint::unknown_key;
use crate::{Error, Result};

/// The longest text of one object.
pub const MAX_BYTES: usize = 16 << 20;
/// The most keys and values in a request. Each takes up to a few hundred bytes once it is parsed.
pub const MAX_VALUES: usize = 500_000;
/// The most lists and objects that may be open at once.
pub const MAX_DEPTH: usize = 128;
/// How much of a text that is no object its error quotes: enough to recognise it, within one line.
const QUOTED_CHARS: usize = 40;

/// Parses one object that has no repeated key at any depth, and at most `max_values` keys and values.
pub fn object(text: &str, max_values: usize) -> Result<Map<String, Value>> {
    if text.len() > MAX_BYTES {
        return Err(Error::Json { problem: format!("the request is over the limit of {} MiB", MAX_BYTES >> 20) });
    }
    let text = text.trim_start();
    if !text.starts_with('{') {
        let start: String = text.chars().take(QUOTED_CHARS).collect();
        return Err(Error::Json { problem: format!("expected a JSON object, found {start:?}") });
    }
    parse(text, max_values)
}

/// Parses any JSON that passes [`check`].
pub fn parse<T: DeserializeOwned>(text: &str, max_values: usize) -> Result<T> {
    check(text, max_values)?;
    T::deserialize(&mut strict::reader(text)).map_err(|error| strict::invalid(text, &error))
}

/// The options of one record: its keys where they are set, and else the defaults.
///
/// `T` must serialise every field, set or not, as that is how the known keys are found.
pub fn merge<T: Serialize + DeserializeOwned>(defaults: &T, keys: Map<String, Value>) -> Result<T> {
    let mut merged = fields(defaults);
    for (key, mut value) in keys.into_iter().filter(|(_, value)| !value.is_null()) {
        let Some(default) = merged.get_mut(&key) else {
            return Err(unknown_key(&key, merged.keys().map(String::as_str).chain(["id", "category"])));
        };
        make_whole(&mut value);
        *default = value;
    }
    typed(merged)
}

/// The fields of a struct, by name.
pub fn fields(value: &impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(value) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}

/// An `f32` as the shortest JSON number that reads back as it, or null if it is not finite.
pub fn number(value: f32) -> Value {
    widened(value).into()
}

/// The `f64` that is written with the same digits as `value`.
pub(crate) fn widened(value: f32) -> f64 {
    value.to_string().parse().unwrap_or(f64::NAN)
}

/// Gives keys their types, or names the one that has another.
pub(crate) fn typed<T: DeserializeOwned>(keys: Map<String, Value>) -> Result<T> {
    serde_path_to_error::deserialize(keys)
        .map_err(|error| Error::bad_value(hint::shortened(&error.path().to_string()), error.inner()))
}

/// Gives the value of one key its type, or names the place within it that has another.
pub(crate) fn typed_key<T: DeserializeOwned>(key: &str, value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let place = match error.path().iter().next() {
            None => key.to_owned(),
            Some(Segment::Seq { .. }) => format!("{key}{}", error.path()),
            Some(_) => format!("{key}.{}", error.path()),
        };
        Error::bad_value(hint::shortened(&place), error.inner())
    })
}

/// About how much memory `value` takes, with the spare room of its lists.
pub(crate) fn bytes(value: &Value) -> usize {
    const VALUE_BYTES: usize = 128;
    VALUE_BYTES
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(bytes).sum(),
            Value::Object(fields) => fields.iter().map(|(key, value)| VALUE_BYTES + key.len() + bytes(value)).sum(),
            _ => 0,
        }
}

/// Turns 8.0 into 8: data frames write every number of a column with gaps that way.
pub(crate) fn make_whole(value: &mut Value) {
    const LARGEST_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|x| x.fract() == 0.0 && x.abs() < LARGEST_EXACT) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}
