#![doc = include_str!("../README.md")]

mod answer;
mod build;
mod engine;
mod error;
mod event;
mod handle;
#[doc(hidden)]
pub mod json;
mod load;
mod panics;
mod plan;
mod progress;
mod reader;
mod request;
mod stepper;
mod stream;

pub use answer::Answer;
pub use decode_checkpoint::{Encoder, Progress};
pub use decode_core::{CacheType, FinishReason, Quantization, Sequence, Stats, TokenId};
pub use decode_text::format::{Delta as Part, Reply, ToolCall};
pub use engine::Engine;
pub use error::{Error, Result};
pub use event::{Delta, Event, RequestId};
pub use handle::{Canceller, Handle, Load, Receiver};
pub use load::{Backend, LoadOption, LoadOptions};
pub use ngram_cache::DraftCache;
pub use request::{Flag, FlagForm, Key, Kind, Request};
pub use stream::Stream;
