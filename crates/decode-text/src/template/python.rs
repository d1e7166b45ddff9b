//! Values as Python prints them.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Error, ErrorKind, Value};

use super::limits::own_weight;
use crate::big_integer;
use crate::markers::is_own_character;

/// The arguments of a filter, by place and by name.
pub(super) type Given = Rest<ValueOrKwargs>;

/// A list or a dict of the chat, which is weighed only once.
#[derive(Debug)]
pub(super) struct Container {
    inner: Value,
    pub(super) weight: u64,
}

impl Object for Container {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.inner.kind() == ValueKind::Map { ObjectRepr::Map } else { ObjectRepr::Seq }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.inner.as_object()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.inner.as_object().map_or(Enumerator::Empty, |inner| inner.enumerate())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&repr(&self.inner))
    }
}

/// An integer beyond 128 bits, which can only be printed.
#[derive(Debug)]
pub(super) struct Digits(String);

impl Object for Digits {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(super) fn from_json_list(items: &[serde_json::Value]) -> Value {
    let items: Vec<Value> = items.iter().map(from_json).collect();
    let weight = 1 + items.iter().map(own_weight).sum::<u64>();
    Value::from_object(Container { inner: items.into(), weight })
}

pub(super) fn from_json(value: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match value {
        Json::Array(items) => from_json_list(items),
        Json::Object(fields) => {
            let pairs: Vec<_> =
                fields.iter().map(|(key, value)| (Value::from(key.as_str()), from_json(value))).collect();
            let weight = 1 + pairs.iter().map(|(key, value)| own_weight(key) + own_weight(value)).sum::<u64>();
            Value::from_object(Container { inner: Value::from_pairs(pairs), weight })
        }
        Json::String(text) => match big_integer(value) {
            Some(digits) => {
                digits.parse::<i128>().map_or_else(|_| Value::from_object(Digits(digits.into())), Value::from)
            }
            None => text.as_str().into(),
        },
        Json::Number(number) => number.as_i128().map_or_else(|| number.as_f64().into(), Value::from),
        Json::Bool(flag) => (*flag).into(),
        Json::Null => ().into(),
    }
}

/// Python's `str`.
pub(super) fn str(value: &Value) -> Cow<'_, str> {
    match value.as_str() {
        Some(text) => text.into(),
        None if value.is_undefined() => "".into(),
        None => repr(value).into(),
    }
}

/// Python's `repr`.
fn repr(value: &Value) -> String {
    let items = || value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Undefined => "Undefined".into(),
        ValueKind::String => quoted(value.as_str().unwrap_or_default()),
        ValueKind::Number if !value.is_integer() => float(f64::try_from(value.clone()).unwrap_or(f64::NAN)),
        ValueKind::Seq | ValueKind::Iterable => {
            let items: Vec<_> = items().map(|item| repr(&item)).collect();
            match &items[..] {
                [only] if value.is_tuple() => format!("({only},)"),
                _ if value.is_tuple() => format!("({})", items.join(", ")),
                _ => format!("[{}]", items.join(", ")),
            }
        }
        ValueKind::Map => {
            let field = |key| format!("{}: {}", repr(&key), repr(&value.get_item(&key).unwrap_or_default()));
            format!("{{{}}}", items().map(field).collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}

/// Rust picks the same digits and the same notation, but writes an exponent with no sign or padding.
fn float(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut out = String::from(quote);
    for character in text.chars() {
        let code = u32::from(character);
        let _ = match character {
            '\\' | '\n' | '\r' | '\t' => write!(out, "{}", character.escape_default()),
            _ if character == quote => write!(out, "\\{quote}"),
            _ if is_printable(character) => out.write_char(character),
            '\0'..='\u{ff}' => write!(out, "\\x{code:02x}"),
            '\u{100}'..='\u{ffff}' => write!(out, "\\u{code:04x}"),
            _ => write!(out, "\\U{code:08x}"),
        };
    }
    out.push(quote);
    out
}

/// Rust took its rule for what is printable from Python. It also escapes a combining mark, but only at a text's start.
fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~') || is_own_character(character) || format!("a{character}").escape_debug().count() == 2
}

/// Python also counts four separators among the control characters.
pub(super) fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\u{1c}'..='\u{1f}').contains(&character)
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}

/// The arguments of a call that takes `names`, by place or by name. One that is left out or none is `None`.
pub(super) fn arguments<const N: usize>(given: &[Value], names: [&str; N]) -> Result<[Option<Value>; N], Error> {
    let (by_place, by_name): (&[Value], minijinja::value::Kwargs) = minijinja::value::from_args(given)?;
    if by_place.len() > N {
        return Err(ErrorKind::TooManyArguments.into());
    }
    let values = std::array::from_fn(|index| {
        let value = by_place.get(index).cloned().or_else(|| by_name.get::<Value>(names[index]).ok());
        value.filter(|value| !value.is_none() && !value.is_undefined())
    });
    by_name.assert_all_used().map(|()| values)
}

pub(super) fn is_on(flag: Option<Value>) -> bool {
    flag.is_some_and(|flag| flag.is_true())
}

/// An indentation, given as a string or as a number of spaces.
pub(super) fn indentation(width: &Value) -> String {
    /// Far beyond any real use, and small enough to allocate.
    const MAX_WIDTH: usize = 1 << 10;
    width.as_str().map_or_else(|| " ".repeat(width.as_usize().unwrap_or(0).min(MAX_WIDTH)), str::to_owned)
}
