//! Checkpoints, from folders and from GGUF files.

#[path = "../../../decode-files/tests/common/folder.rs"]
mod common;
mod compare;
mod config;
mod families;
mod gguf;
mod heads;
mod reference;
mod rotary;
mod weights;

use decode_checkpoint::{Checkpoint, Result};

impl common::Folder {
    fn open(&self) -> Result<Checkpoint> {
        Checkpoint::open(self.path())
    }
}
