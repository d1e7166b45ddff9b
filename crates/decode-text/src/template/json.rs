//! transformers' `tojson`, which is Python's `json.dumps`.

use std::cell::Cell;

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::limits::check_size;
use super::python::{self, Digits, Given, invalid};
use crate::markers::is_own_character;

struct Style<'a> {
    /// Counts white space and separators, as a template chooses their length.
    reserve: &'a dyn Fn(usize) -> Result<(), Error>,
    ensure_ascii: bool,
    indent: Option<String>,
    after_item: String,
    after_key: String,
    sort_keys: bool,
}

pub(super) fn tojson(value: &Value, given: Given) -> Result<String, Error> {
    let [ensure_ascii, indent, separators, sort_keys] =
        python::arguments(&given.into_values(), ["ensure_ascii", "indent", "separators", "sort_keys"])?;
    let separator = |index, default: &str| match &separators {
        Some(pair) => pair.get_item_by_index(index).map(|separator| separator.to_string()),
        None => Ok(default.to_owned()),
    };
    let padding = Cell::new(0_usize);
    let reserve = |bytes| {
        padding.set(padding.get().saturating_add(bytes));
        check_size(padding.get())
    };
    let style = Style {
        reserve: &reserve,
        ensure_ascii: python::is_on(ensure_ascii),
        after_item: separator(0, if indent.is_some() { "," } else { ", " })?,
        after_key: separator(1, ": ")?,
        indent: indent.as_ref().map(python::indentation),
        sort_keys: python::is_on(sort_keys),
    };
    style.write(value, 0)
}

impl Style<'_> {
    fn write(&self, value: &Value, depth: usize) -> Result<String, Error> {
        (self.reserve)(
            self.after_item.len() + self.after_key.len() + 2 * depth * self.indent.as_ref().map_or(0, String::len),
        )?;
        Ok(match value.kind() {
            ValueKind::None => "null".into(),
            ValueKind::Bool => value.is_true().to_string(),
            ValueKind::Number => python::str(value).replace("inf", "Infinity").replace("nan", "NaN"),
            ValueKind::String => self.string(value.as_str().unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable => {
                let items = value.try_iter()?.map(|item| self.write(&item, depth + 1));
                self.enclose(['[', ']'], &items.collect::<Result<Vec<_>, _>>()?, depth)
            }
            ValueKind::Map => {
                let mut keys: Vec<_> = value.try_iter()?.collect();
                if self.sort_keys {
                    keys.sort();
                }
                let fields = keys.iter().map(|key| self.field(key, &value.get_item(key)?, depth + 1));
                self.enclose(['{', '}'], &fields.collect::<Result<Vec<_>, _>>()?, depth)
            }
            _ if value.downcast_object_ref::<Digits>().is_some() => value.to_string(),
            kind => return Err(invalid(format!("tojson cannot write a value that is {kind}"))),
        })
    }

    fn field(&self, key: &Value, value: &Value, depth: usize) -> Result<String, Error> {
        let key = match key.as_str() {
            Some(key) => self.string(key),
            None => self.string(&self.write(key, depth)?),
        };
        Ok(format!("{key}{}{}", self.after_key, self.write(value, depth)?))
    }

    fn enclose(&self, [open, close]: [char; 2], items: &[String], depth: usize) -> String {
        let line = |depth| match &self.indent {
            Some(indent) if !items.is_empty() => format!("\n{}", indent.repeat(depth)),
            _ => String::new(),
        };
        let between = format!("{}{}", self.after_item, line(depth + 1));
        format!("{open}{}{}{}{close}", line(depth + 1), items.join(&between), line(depth))
    }

    fn string(&self, text: &str) -> String {
        let quoted = serde_json::Value::from(text).to_string();
        if !self.ensure_ascii {
            return quoted;
        }
        let mut ascii = String::with_capacity(quoted.len());
        for character in quoted.chars() {
            if character <= '~' || is_own_character(character) {
                ascii.push(character);
            } else {
                ascii.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            }
        }
        ascii
    }
}
