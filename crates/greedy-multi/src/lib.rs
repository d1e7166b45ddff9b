#![doc = include_str!("../README.md")]

mod bans;
mod block;
mod candidates;
mod error;
mod heads;
mod options;
mod pick;
mod prior;
mod selector;
#[cfg(feature = "burn")]
pub mod tensor;

pub use block::{Block, BlockRow};
pub use candidates::Candidates;
pub use error::{Error, Result};
pub use heads::Heads;
pub use options::SelectorOptions;
pub use prior::Prior;
pub use selector::Selector;
