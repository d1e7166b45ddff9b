//! Checkpoints, from folders and from GGUF files.

#[path = "../../../decode-files/tests/common/folder.rs"]
mod common;
mod config;
mod gguf;
mod reference;
mod weights;

use decode_checkpoint::{Checkpoint, Result};

impl common::Folder {
    fn open(&self) -> Result<Checkpoint> {
        Checkpoint::open(self.path())
    }
}
