//! Takes an object apart field by field, so that what is left at the end is what nobody understood.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::fault::{Fault, Result};

/// Marks for a provider's prompt cache, which may stand on any message, part or tool. We cache every prefix.
pub(crate) const CACHE_MARKS: [&str; 2] = ["cache_control", "prompt_cache_breakpoint"];
/// An error quotes this much of a name that the client chose.
const QUOTED_CHARS: usize = 80;

/// An object in which null counts as absent.
#[derive(Default)]
pub(crate) struct Fields {
    /// Where it stands in the body, as in `input[2]`. It is empty for the body itself.
    place: String,
    pub(super) entries: Map<String, Value>,
}

impl Fields {
    pub(crate) fn new(place: String, value: Value) -> Result<Self> {
        let Value::Object(mut entries) = value else { return Err(Fault::invalid(place, "must be an object")) };
        entries.retain(|name, value| !value.is_null() && !CACHE_MARKS.contains(&name.as_str()));
        Ok(Self { place, entries })
    }

    pub(crate) fn place_of(&self, name: &str) -> String {
        if self.place.is_empty() { name.into() } else { format!("{}.{name}", self.place) }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.entries.get(name)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    pub(crate) fn value(&mut self, name: &str) -> Option<Value> {
        self.entries.shift_remove(name)
    }

    pub(crate) fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let typed = self.value(name).map(serde_json::from_value).transpose();
        typed.map_err(|error| Fault::invalid(self.place_of(name), error))
    }

    pub(crate) fn require<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.take(name)?.ok_or_else(|| self.missing(name))
    }

    pub(crate) fn missing(&self, name: &str) -> Fault {
        Fault::invalid(self.place_of(name), "this field is required")
    }

    pub(crate) fn flag(&mut self, name: &str) -> Result<bool> {
        Ok(self.take(name)?.unwrap_or(false))
    }

    pub(crate) fn object(&mut self, name: &str) -> Result<Option<Self>> {
        self.value(name).map(|value| Self::new(self.place_of(name), value)).transpose()
    }

    /// A list of objects, which is empty if it is absent.
    pub(crate) fn objects(&mut self, name: &str) -> Result<Vec<Self>> {
        let place = self.place_of(name);
        match self.value(name) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => items
                .into_iter()
                .enumerate()
                .map(|(index, item)| Self::new(format!("{place}[{index}]"), item))
                .collect(),
            Some(_) => Err(Fault::invalid(place, "must be a list")),
        }
    }

    /// The field, if it is a string. Otherwise it stays.
    pub(crate) fn string(&mut self, name: &str) -> Result<Option<String>> {
        if self.get(name).is_some_and(Value::is_string) { self.take(name) } else { Ok(None) }
    }

    /// A string, or a list of parts whose texts are joined as the engine joins them. It is empty if it is absent.
    pub(crate) fn text(&mut self, name: &str, of_part: impl Fn(Self) -> Result<String>) -> Result<String> {
        match self.string(name)? {
            Some(text) => Ok(text),
            None => Ok(self.objects(name)?.into_iter().map(of_part).collect::<Result<Vec<_>>>()?.join("\n")),
        }
    }

    pub(crate) fn required_text(&mut self, name: &str, of_part: impl Fn(Self) -> Result<String>) -> Result<String> {
        if self.has(name) { self.text(name, of_part) } else { Err(self.missing(name)) }
    }

    /// Drops fields that cannot change the answer.
    pub(crate) fn pass_over(&mut self, names: &[&str]) {
        self.entries.retain(|name, _| !names.contains(&name.as_str()));
    }

    /// Drops a field whose value asks for what we do anyway, and refuses any other.
    pub(crate) fn allow_only(&mut self, name: &str, neutral: impl Into<Value>) -> Result<()> {
        let neutral = neutral.into();
        match self.value(name) {
            Some(value) if value != neutral => {
                Err(Fault::unsupported(self.place_of(name), format!("only {neutral} is supported")))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn refuse(&self, names: &[&str], why: &str) -> Result<()> {
        match names.iter().find(|name| self.has(name)) {
            Some(name) => Err(Fault::unsupported(self.place_of(name), why)),
            None => Ok(()),
        }
    }

    /// The refusal of an object whose `type` is `kind`, where only those that are `known` will do.
    pub(crate) fn unknown_type(&self, kind: &str, known: &str) -> Fault {
        Fault::unsupported(self.place_of("type"), format!("{:?} is not supported; use {known}", quoted(kind)))
    }

    /// Refuses any field that is left.
    pub(crate) fn finish(self) -> Result<()> {
        match self.entries.keys().next() {
            Some(name) => Err(Fault::unsupported(self.place_of(&quoted(name)), "this field is not supported")),
            None => Ok(()),
        }
    }

    pub(crate) fn into_value(self) -> Value {
        self.entries.into()
    }
}

fn quoted(text: &str) -> String {
    text.chars().take(QUOTED_CHARS).collect()
}
