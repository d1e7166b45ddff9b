#![doc = include_str!("../README.md")]

mod architecture;
mod checkpoint;
mod error;
mod gguf;
mod json;
mod metadata;
mod source;
mod tokenizer;
mod weights;

pub use architecture::{Activation, Architecture, Feature, Layer, Norm, NormKind, Positions, Projection};
pub use checkpoint::Checkpoint;
pub use decode_core::Message;
pub use error::{Error, Result};
pub use gguf::gguf_generation_config;
pub use metadata::Metadata;
pub use source::{Loader, Progress};
pub use tokenizer::{Chat, ChatTemplate, Encoder, Tokenizer};
pub use weights::{BlockType, Dtype, Matrix};
