#![doc = include_str!("../README.md")]

mod architecture;
mod checkpoint;
mod error;
mod gguf;
mod loader;
mod metadata;
mod weights;

pub use architecture::{Activation, Architecture, Feature, Layer, Norm, NormKind, Positions, Projection};
pub use checkpoint::Checkpoint;
pub use decode_core::Message;
pub use decode_hub::Progress;
pub use decode_text::{Chat, ChatTemplate, Encoder, Tokenizer};
pub use error::{Error, Result};
pub use gguf::gguf_generation_config;
pub use loader::Loader;
pub use metadata::Metadata;
pub use weights::{BlockType, Dtype, Matrix};
