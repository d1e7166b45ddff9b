#![doc = include_str!("../README.md")]

mod candidates;
mod chain;
mod device;
mod edit;
mod error;
mod fast;
mod plain;
mod preset;
mod processors;
mod row;
mod scratch;
mod stage;
mod warpers;

pub use candidates::{RawTokenDataArray, TokenData, TokenDataArray};
pub use chain::Chain;
#[cfg(feature = "serde")]
pub use chain::ChainState;
pub use decode_core::{History, Processor, TokenId, TokenMask};
pub use edit::{Dry, Penalties};
pub use error::{Error, Result};
pub use preset::Preset;
pub use processors::Processors;
pub use row::Row;
pub use stage::{CustomStage, Stage};
pub use warpers::Warpers;
