use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, FileError, Result, python, read_text};

/// A JSON object whose errors name the file and the key. A null counts as absent.
#[derive(Clone, Debug)]
pub struct Object {
    path: PathBuf,
    fields: Map<String, Value>,
}

impl Object {
    /// `path` is the file that errors name.
    pub fn new(path: &Path, fields: Map<String, Value>) -> Self {
        Self { path: path.to_owned(), fields }
    }

    /// Reads a file that holds one object.
    ///
    /// Python's `Infinity` and `-Infinity` become the largest and the smallest `f64`, which are infinite as an `f32`.
    /// `NaN` becomes text, so it is an error only where a number is asked for.
    pub fn read(path: &Path) -> Result<Self> {
        let fields = python::parse_object(&read_text(path)?).map_err(|error| Error::malformed(path, error))?;
        Ok(Self::new(path, fields))
    }

    /// A missing file reads as an empty object.
    pub fn read_optional(path: &Path) -> Result<Self> {
        // A dangling link is a damaged file, not a missing one.
        if path.symlink_metadata().is_ok() { Self::read(path) } else { Ok(Self::new(path, Map::new())) }
    }

    /// The file that errors name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Sets a key.
    pub fn insert(&mut self, key: &str, value: Value) {
        self.fields.insert(key.to_owned(), value);
    }

    /// All its keys and values.
    pub fn into_fields(self) -> Map<String, Value> {
        self.fields
    }

    /// Whether the key is there, even with a null.
    pub fn has(&self, key: &str) -> bool {
        self.fields.contains_key(key)
    }

    /// The keys that start with `prefix`, without it, and their values.
    pub fn starting_with(&self, prefix: &str) -> impl Iterator<Item = (&str, &Value)> {
        self.fields.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }

    /// The value as it is written.
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.fields.get(key).filter(|value| !value.is_null())
    }

    /// The value as a `T`, if it is there.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.value(key).map(T::deserialize).transpose().map_err(|error| self.malformed(format!("`{key}`: {error}")))
    }

    /// The value as a `T`.
    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| self.missing(key))
    }

    /// Moves out a required value that is too large to copy.
    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<T> {
        let value = self.fields.remove(key).ok_or_else(|| self.missing(key))?;
        T::deserialize(value).map_err(|error| self.malformed(format!("`{key}`: {error}")))
    }

    /// An object inside this one.
    pub fn object(&self, key: &str) -> Result<Option<Self>> {
        Ok(self.get(key)?.map(|fields| Self { path: self.path.clone(), fields }))
    }

    /// A boolean.
    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        Ok(self.get(key)?.unwrap_or(default))
    }

    /// A whole number from 1 to `u32::MAX`, required unless there is a default.
    pub fn size(&self, key: &str, default: Option<usize>) -> Result<usize> {
        match self.get::<u32>(key)?.map(|size| size as usize).or(default) {
            Some(0) => Err(self.malformed(format!("`{key}` is 0 and must be at least 1"))),
            size => size.ok_or_else(|| self.missing(key)),
        }
    }

    /// A finite number above 0, required unless there is a default.
    pub fn positive(&self, key: &str, default: Option<f32>) -> Result<f32> {
        let number = self.get(key)?.or(default).ok_or_else(|| self.missing(key))?;
        if number > 0.0 && number.is_finite() {
            Ok(number)
        } else {
            Err(self.malformed(format!("`{key}` is {number} and must be finite and above 0")))
        }
    }

    /// The error for a key that is needed and absent.
    pub fn missing(&self, key: &str) -> Error {
        self.malformed(format!("`{key}` is missing"))
    }

    /// An error that names the file.
    pub fn malformed(&self, problem: impl ToString) -> Error {
        Error::malformed(&self.path, problem)
    }
}
