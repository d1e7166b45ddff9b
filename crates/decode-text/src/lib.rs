#![doc = include_str!("../README.md")]

mod chat;
mod class;
mod config;
mod continuation;
mod encoder;
mod error;
mod gguf;
mod literal;
mod pipeline;
mod spelling;
mod template;
mod tokenizer;

pub use chat::Chat;
pub use decode_core::Message;
pub use encoder::Encoder;
pub use error::{Error, Result};
pub use gguf::GgufTokenizer;
pub use template::ChatTemplate;
pub use tokenizer::Tokenizer;
