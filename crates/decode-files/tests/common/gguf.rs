//! Writes GGUF files with any keys and tensors, for the tests of the crates that read them.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

#[derive(Clone)]
pub(crate) struct Tensor {
    /// The fastest dimension first.
    pub(crate) shape: Vec<usize>,
    pub(crate) type_id: u32,
    pub(crate) bytes: Vec<u8>,
}

#[derive(Clone, Default)]
pub(crate) struct Gguf {
    pub(crate) keys: BTreeMap<String, Value>,
    pub(crate) tensors: BTreeMap<String, Tensor>,
}

impl Gguf {
    /// Sets a key, or with null removes it.
    pub(crate) fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.keys.insert(key.into(), value.into());
        self.keys.retain(|_, value| !value.is_null());
        self
    }

    pub(crate) fn set_all(self, prefix: &str, keys: Value) -> Self {
        keys.as_object()
            .unwrap()
            .iter()
            .fold(self, |gguf, (key, value)| gguf.set(&format!("{prefix}.{key}"), value.clone()))
    }

    pub(crate) fn rename_token(mut self, id: usize, piece: &str) -> Self {
        self.keys.get_mut("tokenizer.ggml.tokens").unwrap()[id] = piece.into();
        self
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let alignment = self.keys.get("general.alignment").map_or(32, |value| value.as_u64().unwrap() as usize);
        let mut out = b"GGUF\x03\0\0\0".to_vec();
        put_size(&mut out, self.tensors.len());
        put_size(&mut out, self.keys.len());
        for (key, value) in &self.keys {
            put(&mut out, &json!(key));
            out.extend(type_of(value, false).to_le_bytes());
            put(&mut out, value);
        }
        let mut offset = 0;
        for (name, tensor) in &self.tensors {
            put(&mut out, &json!(name));
            out.extend((tensor.shape.len() as u32).to_le_bytes());
            tensor.shape.iter().for_each(|&size| put_size(&mut out, size));
            out.extend(tensor.type_id.to_le_bytes());
            put_size(&mut out, offset);
            offset += tensor.bytes.len().next_multiple_of(alignment);
        }
        for tensor in self.tensors.values() {
            out.resize(out.len().next_multiple_of(alignment), 0);
            out.extend_from_slice(&tensor.bytes);
        }
        out
    }

    pub(crate) fn write(&self) -> NamedTempFile {
        write(&self.bytes())
    }
}

pub(crate) fn write(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(".gguf").unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// GGUF's number for a type. llama.cpp wants a single whole number as u32, and a list of them as i32.
fn type_of(value: &Value, in_list: bool) -> u32 {
    match value {
        Value::Number(number) if number.is_f64() => 6,
        Value::Number(_) => 4 + u32::from(in_list),
        Value::Bool(_) => 7,
        Value::String(_) => 8,
        _ => 9,
    }
}

fn put(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Number(number) if number.is_f64() => out.extend((number.as_f64().unwrap() as f32).to_le_bytes()),
        Value::Number(number) => out.extend((number.as_i64().unwrap() as u32).to_le_bytes()),
        Value::Bool(flag) => out.push(u8::from(*flag)),
        Value::String(text) => {
            put_size(out, text.len());
            out.extend(text.bytes());
        }
        list => {
            let items = list.as_array().unwrap();
            out.extend(type_of(&items[0], true).to_le_bytes());
            put_size(out, items.len());
            items.iter().for_each(|item| put(out, item));
        }
    }
}

fn put_size(out: &mut Vec<u8>, size: usize) {
    out.extend((size as u64).to_le_bytes());
}
