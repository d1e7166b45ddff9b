#![doc = include_str!("../README.md")]

mod choices;
mod closed_set;
mod draw;
mod error;
mod input;
mod item_trie;
mod options;
mod phrases;
mod pool;
mod ranking;
mod scorer;
mod search;
mod shortlist;
mod state;
mod stepper;
mod strategy;
mod text_hash;
mod top_lists;
mod trail;
mod trie;
mod undo;
mod values;

pub use choices::Choices;
pub use closed_set::ClosedSet;
pub use error::{Error, Result, Setting};
pub use input::TopLogits;
pub use options::{BeamOptions, EarlyStopping, MAX_BEAMS, MAX_PHRASE_TOKENS, ProcessorInput};
pub use search::BeamSearch;
pub use trie::Beam;
