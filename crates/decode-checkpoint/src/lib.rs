#![doc = include_str!("../README.md")]

mod architecture;
mod checkpoint;
mod error;
mod json;
mod source;
mod tokenizer;
mod weights;

pub use architecture::{Activation, Architecture, Layer, Norm, NormKind, Positions, Projection};
pub use checkpoint::Checkpoint;
pub use decode_core::Message;
pub use error::{Error, Result};
pub use source::{Loader, Progress};
pub use tokenizer::Tokenizer;
pub use weights::{Dtype, Matrix};
