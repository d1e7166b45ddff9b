//! Tokenizers and chats, from folders and from GGUF files.

mod chat;
#[path = "../../../decode-files/tests/common/folder.rs"]
mod common;
mod format;
mod gguf;
mod limits;
mod markers;
mod tokenizer;
mod transformers;
mod turns;
#[path = "../../../decode-files/tests/common/gguf.rs"]
mod writer;

use decode_text::{Chat, Message, Result, Tokenizer};
use serde_json::{Value, json};

fn asking(text: &str) -> Chat {
    Chat::new(&[Message::new("user", text)])
}

fn turn(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

fn calling(arguments: Value) -> Value {
    json!({"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]})
}

impl common::Folder {
    fn open(&self) -> Result<Tokenizer> {
        Tokenizer::open(self.path())
    }

    fn tokenizer(&self) -> Tokenizer {
        self.open().unwrap()
    }
}
