//! A model's settings, under the names that transformers gives them, whichever kind of file they come from.

mod folder;
mod gguf;
mod gguf_rotary;
mod layers;
mod rotary;
mod scaling;

use std::collections::BTreeMap;

use decode_files::{FileError, Object};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(crate) use self::gguf::GgufKeys;
pub(crate) use self::layers::{AttentionShape, LayerKind, MlpShape};
pub(crate) use self::rotary::RotaryTable;
use crate::families::Family;
use crate::{Error, Result};

/// The most for a width or a count, so that products of two cannot overflow.
const MAX_SIZE: usize = 1 << 24;

/// Settings whose errors name the file, and the key as the file spells it. A null counts as absent.
#[derive(Clone, Debug)]
pub(crate) struct Config {
    keys: Object,
    /// The keys that the file has under other names.
    stored_as: BTreeMap<&'static str, String>,
    is_gguf: bool,
}

impl Config {
    pub(crate) fn stored_name<'a>(&'a self, key: &'a str) -> &'a str {
        self.stored_as.get(key).map_or(key, String::as_str)
    }

    pub(crate) fn value(&self, key: &str) -> Option<&Value> {
        self.keys.value(self.stored_name(key))
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.keys.get(self.stored_name(key))?)
    }

    pub(crate) fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        Ok(self.keys.require(self.stored_name(key))?)
    }

    /// False if absent.
    pub(crate) fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.get(key)?.unwrap_or(false))
    }

    /// A width or a count, from 1 up.
    pub(crate) fn size(&self, key: &str) -> Result<usize> {
        self.at_most(key, MAX_SIZE)
    }

    pub(crate) fn at_most(&self, key: &str, limit: usize) -> Result<usize> {
        match self.length(key)? {
            size if size > limit => Err(self.malformed(key, format!("is {size}, and the limit is {limit}"))),
            size => Ok(size),
        }
    }

    /// A size where 0 stands for none.
    pub(crate) fn optional_size(&self, key: &str) -> Result<Option<usize>> {
        self.get::<u32>(key)?.filter(|&size| size > 0).map(|_| self.size(key)).transpose()
    }

    /// A number of tokens, from 1 up.
    pub(crate) fn length(&self, key: &str) -> Result<usize> {
        Ok(self.keys.size(self.stored_name(key), None)?)
    }

    /// A finite number above 0.
    pub(crate) fn positive(&self, key: &str) -> Result<f32> {
        Ok(self.keys.positive(self.stored_name(key), None)?)
    }

    /// The same, where 0 stands for none.
    pub(crate) fn optional_positive(&self, key: &str) -> Result<Option<f32>> {
        self.get::<f32>(key)?.filter(|&number| number != 0.0).map(|_| self.positive(key)).transpose()
    }

    /// The size at `whole` divided by that at `parts`.
    pub(crate) fn quotient(&self, whole: &str, parts: &str) -> Result<usize> {
        let (size, count) = (self.size(whole)?, self.size(parts)?);
        if !size.is_multiple_of(count) {
            let parts = self.stored_name(parts);
            return Err(self.malformed(whole, format!("({size}) is not a multiple of `{parts}` ({count})")));
        }
        Ok(size / count)
    }

    /// The object at `key`, as settings of its own.
    pub(crate) fn nested(&self, key: &str) -> Result<Option<Self>> {
        let keys = self.keys.object(self.stored_name(key))?;
        Ok(keys.map(|keys| Self { keys, stored_as: BTreeMap::new(), is_gguf: self.is_gguf }))
    }

    fn with_no_keys(&self) -> Self {
        Self { keys: Object::new(self.keys.path(), Map::new()), stored_as: BTreeMap::new(), is_gguf: self.is_gguf }
    }

    pub(crate) fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.stored_as.remove(key);
        self.keys.insert(key, value.into());
    }

    /// Finds the settings that have other names, and gives those that the file leaves out the family's defaults.
    fn fill_in(&mut self, family: &Family) {
        self.follow_aliases(family);
        if let Value::Object(defaults) = (family.defaults)() {
            for (key, value) in defaults {
                // A null is a choice, except in place of an object.
                if !self.keys.has(&key) || (value.is_object() && self.keys.value(&key).is_none()) {
                    self.keys.insert(&key, value);
                }
            }
        }
        self.follow_aliases(family);
    }

    fn follow_aliases(&mut self, family: &Family) {
        for &(key, names) in family.aliases {
            if let Some(&name) = names.iter().find(|name| self.keys.value(name).is_some()) {
                self.stored_as.entry(key).or_insert_with(|| name.into());
            }
        }
    }

    pub(crate) fn malformed(&self, key: &str, problem: impl AsRef<str>) -> Error {
        self.keys.malformed(format!("`{}` {}", self.stored_name(key), problem.as_ref())).into()
    }

    /// The error for a setting that is not implemented.
    pub(crate) fn refuse(&self, feature: impl AsRef<str>, key: &str) -> Error {
        let feature = format!("{} (`{}`)", feature.as_ref(), self.stored_name(key));
        if self.is_gguf { Error::needs_llama_cpp(feature) } else { Error::unsupported(feature) }
    }
}
