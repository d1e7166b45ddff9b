#![doc = include_str!("../README.md")]

mod architecture;
mod checkpoint;
mod config;
mod cursor;
mod error;
mod families;
mod gguf;
mod heads;
mod loader;
mod metadata;
mod weights;

pub use architecture::{
    Activation, Architecture, Assistant, Attention, Block, Clusters, Convolution, DFlash, DeltaNet, DynamicScaling,
    Experts, Head, KeysAndValues, LayerInput, LayerInputs, LongContext, Mamba2, Mlp, Mtp, Norm, NormKind, Projection,
    QueryGrowth, Residual, Rotary, Router, Routing, SharedExpert, ShortConv,
};
pub use checkpoint::Checkpoint;
pub use decode_core::Message;
pub use decode_files::FileError;
pub use decode_hub::Progress;
pub use decode_text::{Chat, ChatTemplate, Encoder, Tokenizer};
pub use error::{Error, Result};
pub use gguf::gguf_generation_config;
pub use loader::{DraftFiles, Loader};
pub use metadata::Metadata;
pub use weights::{BlockType, Coding, Dtype, Factors, Groups, Levels, Matrix};
