//! Model folders for the tests of the crates that read them.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fmt::{Debug, Display};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use tempfile::TempDir;

pub(crate) fn reference(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../xtask/tests/data").join(name)
}

pub(crate) fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[track_caller]
pub(crate) fn assert_says(result: Result<impl Debug, impl Display>, words: &str) {
    let message = result.expect_err(words).to_string();
    assert!(message.contains(words), "`{message}` lacks `{words}`");
}

/// A copy of a checkpoint, for a test to change.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn tiny(name: &str) -> Self {
        Self(TempDir::new().unwrap()).with_files_of(&reference("tiny").join(name))
    }

    /// One of the tiny checkpoints of today's families.
    pub(crate) fn family(name: &str) -> Self {
        Self(TempDir::new().unwrap()).with_files_of(&reference("families").join(name))
    }

    /// One of the tiny trained heads.
    pub(crate) fn head(name: &str) -> Self {
        Self(TempDir::new().unwrap()).with_files_of(&reference("heads").join(name))
    }

    /// The tiny Llama with a SentencePiece-style tokenizer and a chat template.
    pub(crate) fn sentencepiece() -> Self {
        Self::tiny("llama")
            .with_files_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../decode-text/tests/data/sentencepiece"))
    }

    fn with_files_of(self, folder: &Path) -> Self {
        let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
        files.fold(self, |copy, file| copy.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap()))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.path().join(file)).unwrap()
    }

    pub(crate) fn write(self, file: &str, bytes: impl AsRef<[u8]>) -> Self {
        fs::write(self.path().join(file), bytes).unwrap();
        self
    }

    pub(crate) fn remove(self, file: &str) -> Self {
        fs::remove_file(self.path().join(file)).unwrap();
        self
    }

    /// Sets some top-level keys of a JSON file.
    pub(crate) fn set(self, file: &str, keys: Value) -> Self {
        let path = self.path().join(file);
        let mut json = if path.exists() { read_json(&path) } else { json!({}) };
        json.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        self.write(file, json.to_string())
    }

    pub(crate) fn config(self, keys: Value) -> Self {
        self.set("config.json", keys)
    }

    /// The header and the data of a weights file.
    pub(crate) fn weights(&self, file: &str) -> (Map<String, Value>, Vec<u8>) {
        let bytes = self.read(file);
        let (length, rest) = bytes.split_first_chunk().unwrap();
        let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
        (serde_json::from_slice(header).unwrap(), data.to_vec())
    }

    pub(crate) fn edit_weights(self, edit: impl FnOnce(&mut Map<String, Value>, &mut Vec<u8>)) -> Self {
        let (mut header, mut data) = self.weights("model.safetensors");
        edit(&mut header, &mut data);
        let header = serde_json::to_vec(&header).unwrap();
        self.write("model.safetensors", [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat())
    }
}
