#![doc = include_str!("../README.md")]

mod constraint;
mod decoder;
mod draft;
mod error;
mod healing;
mod history;
pub mod kept;
mod logprobs;
mod mask;
mod message;
mod model;
mod output;
mod plain;
mod rng;
pub mod row;
mod sampler;
mod side_by_side;
mod simd;
mod stop;
mod stopwatch;
mod strategy;
#[cfg(feature = "testing")]
pub mod testing;
mod text;
mod tree;
mod vocabulary;

pub use constraint::{Constraint, ConstraintStatus};
pub use decoder::{Decoder, Prompt, RequestId, Scheduler, Stream, Update};
pub use draft::{Draft, DraftLimits, DraftStats, Drafter, Verified};
pub use error::{Error, Result};
pub use healing::Healing;
pub use history::History;
pub use logprobs::Logprobs;
pub use mask::TokenMask;
pub use message::Message;
pub use model::{
    BestLogits, CacheType, Draw, FlatRows, FnModel, Guesses, HeldPrefix, Limits, Linear, LinearModel, LogitChange,
    Model, Node, NodeId, NodeTable, Prefetched, Quantization, ResumePoints, Rollback, RowBuffer, RowQuery, Rows, Scope,
    Span, Weighed, Weighing,
};
pub use output::{FinishReason, Output, Sequence, Stats};
pub use plain::Plain;
pub use rng::Rng;
pub use sampler::{Greedy, Logits, Processor, Sampler};
pub use side_by_side::SideBySide;
pub use simd::SimdLevel;
pub use stop::Stopper;
pub use stopwatch::Stopwatch;
pub use strategy::{HeadLevel, Start, Step, Strategy};
pub use text::TextStream;
pub use tree::TokenTree;
pub use vocabulary::{TokenTable, Vocabulary};

/// A token's index in the vocabulary, and in a row of logits.
pub type TokenId = u32;
