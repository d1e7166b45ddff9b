#![doc = include_str!("../README.md")]

mod cache;
mod drafter;
mod error;
mod file;
#[cfg(feature = "fit")]
#[doc(hidden)]
pub mod fit;
mod grow;
mod index;
mod network;
mod novel;
mod recycle;
mod request;
mod search;
pub mod sglang;
mod store;

pub use cache::{CacheOptions, CacheStats, DraftCache};
pub use drafter::NgramDrafter;
pub use error::{Error, Result};
pub use recycle::RecyclingDrafter;
