#![doc = include_str!("../README.md")]

mod error;
pub mod gguf;
mod json;
pub mod names;
mod python;
mod text;

pub use error::{Error, FileError, IN_TRANSFORMERS, ON_LLAMA_CPP, Result};
pub use json::Object;
pub use text::{read_text, text_reader};
