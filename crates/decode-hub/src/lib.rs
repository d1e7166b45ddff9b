#![doc = include_str!("../README.md")]

mod cache;
#[cfg(feature = "download")]
mod download;
mod error;
mod files;
mod gguf;
mod hub;
mod name;
mod search;
mod settings;

pub use error::{Error, Refusal, Result};
pub use gguf::Head;
pub use hub::{Hub, Progress};
