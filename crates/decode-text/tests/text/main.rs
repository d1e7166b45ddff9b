//! Tokenizers and chats, from folders and from GGUF files.

mod chat;
#[path = "../../../decode-files/tests/common/folder.rs"]
mod common;
mod gguf;
mod tokenizer;
mod transformers;
#[path = "../../../decode-files/tests/common/gguf.rs"]
mod writer;

use decode_text::{Result, Tokenizer};

impl common::Folder {
    fn open(&self) -> Result<Tokenizer> {
        Tokenizer::open(self.path())
    }

    fn tokenizer(&self) -> Tokenizer {
        self.open().unwrap()
    }
}
