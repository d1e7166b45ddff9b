#![doc = include_str!("../README.md")]

mod closed_set;
mod error;
mod group;
mod input;
mod options;
mod phrases;
mod pool;
mod ranking;
mod scorer;
mod search;
mod state;
mod strategy;
mod trail;
mod trie;

pub use closed_set::ClosedSet;
pub use error::{Error, Result};
pub use input::TopLogits;
pub use options::{BeamOptions, EarlyStopping, MAX_BEAMS, MAX_PHRASE_TOKENS, ProcessorInput};
pub use search::BeamSearch;
pub use trie::Beam;
