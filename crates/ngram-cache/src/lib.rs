#![doc = include_str!("../README.md")]

mod cache;
mod drafter;
mod error;
mod file;
mod index;
mod novel;
mod request;
mod search;
pub mod sglang;
mod store;

pub use cache::{CacheOptions, CacheStats, DraftCache};
pub use drafter::NgramDrafter;
pub use error::{Error, Result};
