#![doc = include_str!("../README.md")]

mod answer;
mod build;
mod engine;
mod error;
mod event;
#[doc(hidden)]
pub mod json;
mod load;
mod plan;
mod request;
mod stream;

pub use answer::Answer;
pub use decode_checkpoint::{Encoder, Progress};
pub use decode_core::{FinishReason, RequestId, Sequence, Stats, TokenId};
pub use engine::Engine;
pub use error::{Error, Result};
pub use event::Event;
pub use load::{Backend, CacheType, LoadOptions, Quantization};
pub use ngram_cache::DraftCache;
pub use request::Request;
pub use stream::Stream;
