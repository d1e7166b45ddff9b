//! A first pass over JSON that builds nothing, so that what is refused costs little time and memory.

use std::collections::HashSet;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::de::StrRead;

use super::MAX_DEPTH;
use super::hint::{not_json, shortened};
use crate::{Error, Result};

/// A list or an object counts as this many values, since even a short one takes the memory of that many.
const CONTAINER_VALUES: usize = 4;

/// Refuses invalid JSON, a repeated key, since one of its values would be ignored, more than [`MAX_DEPTH`] levels, and
/// over `max_values` keys and values.
pub fn check(text: &str, max_values: usize) -> Result<()> {
    let mut scan = Scan { values: 0, max_values, depth: 0, outer_key: String::new() };
    let mut json = reader(text);
    let scanned = (&mut scan).deserialize(&mut json).and_then(|()| json.end());
    if scan.values > max_values {
        let problem = format!("the request is over the limit of {max_values} keys and values; shorten it");
        return Err(Error::bad_value(scan.outer_key, problem));
    }
    scanned.map_err(|error| invalid(text, &error))
}

/// A reader without serde's own limit on depth, which is one short of ours.
pub(super) fn reader(text: &str) -> serde_json::Deserializer<StrRead<'_>> {
    let mut json = serde_json::Deserializer::from_str(text);
    json.disable_recursion_limit();
    json
}

pub(super) fn invalid(text: &str, error: &serde_json::Error) -> Error {
    // The position counts from the object's start, so in a file of requests a plain "line 1" would mislead.
    let (message, line, column) = (error.to_string(), error.line(), error.column());
    let cause = match message.strip_suffix(&format!(" at line {line} column {column}")) {
        Some(cause) if line == 1 => format!("{cause} at column {column}"),
        Some(cause) => format!("{cause} at its line {line} column {column}"),
        None => message,
    };
    let problem = match not_json(text, error) {
        Some(advice) => format!("invalid JSON: {cause}; {advice}"),
        None => format!("invalid JSON: {cause}"),
    };
    Error::Json { problem }
}

struct Scan {
    values: usize,
    max_values: usize,
    /// How many lists and objects are open.
    depth: usize,
    /// The key of the outermost object that is being read.
    outer_key: String,
}

impl Scan {
    fn open<E: serde::de::Error>(&mut self) -> Result<(), E> {
        self.values += CONTAINER_VALUES - 1;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(E::custom(format_args!("nested past the limit of {MAX_DEPTH} levels")));
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Scan {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.values += 1;
        if self.values > self.max_values {
            return Err(D::Error::custom("too many values"));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Scan {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut seen = HashSet::new();
        self.open()?;
        while let Some(key) = entries.next_key::<String>()? {
            if self.depth == 1 {
                self.outer_key = shortened(&key);
            }
            if let Some(key) = seen.replace(key) {
                return Err(A::Error::custom(format_args!("the key {:?} is given twice", shortened(&key))));
            }
            self.values += 1;
            entries.next_value_seed(&mut *self)?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.open()?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.depth -= 1;
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }
}
