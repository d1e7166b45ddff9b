//! GGUF files: against the folders that they were converted from, the `gguf` package and llama.cpp.

mod bad_input;
mod blocks;
mod keys;
mod split;
mod weights;
pub(crate) mod writer;

use std::path::Path;

use decode_checkpoint::{Checkpoint, Result};
use serde_json::Value;

use self::writer::Gguf;
use crate::common;

fn tiny(name: &str) -> Checkpoint {
    Checkpoint::open(common::reference("tiny").join(name)).unwrap()
}

fn converted(name: &str) -> Gguf {
    Gguf::convert(&tiny(name), writer::F32)
}

/// The matrices can still be read afterwards, as they hold the file open.
fn open(gguf: &Gguf) -> Result<Checkpoint> {
    Checkpoint::open(gguf.write())
}

/// What `tests/data/gguf/blocks.py` wrote.
fn recorded(name: &str) -> Value {
    common::read_json(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/gguf").join(name))
}
