#![doc = include_str!("../README.md")]

mod context;
mod error;
#[allow(unsafe_code, reason = "the parts of llama.cpp that llama-cpp-2 does not wrap")]
mod ffi;
mod file;
mod forest;
mod model;
mod options;
mod recurrent;
mod tokenizer;

pub use decode_checkpoint::{Chat, Encoder};
pub use decode_core::CacheType;
pub use decode_core::Message;
pub use error::{Error, Result};
/// The bindings whose model and parameters [`LlamaCppModel::new`] takes.
pub use llama_cpp_2;
pub use model::LlamaCppModel;
pub use options::LlamaCppOptions;
pub use tokenizer::Tokenizer;
