#![doc = include_str!("../README.md")]

mod chat;
mod class;
mod config;
mod continuation;
mod encoder;
mod error;
mod fill;
pub mod format;
mod gguf;
mod markers;
mod pipeline;
mod screen;
mod spelling;
mod template;
mod tokenizer;

pub use chat::{Chat, RenderedChat, big_integer, keep_big_integers, round_big_integers};
pub use decode_core::Message;
pub use encoder::Encoder;
pub use error::{Error, Result};
pub use fill::FillTokens;
pub use gguf::GgufTokenizer;
pub use markers::Markers;
pub use template::ChatTemplate;
pub use tokenizer::Tokenizer;
