#![doc = include_str!("../README.md")]

mod cache;
#[cfg(feature = "download")]
mod download;
mod error;
mod files;
mod hub;
mod name;
mod quantisation;
mod settings;

pub use error::{Error, Refusal, Result};
pub use hub::{Hub, Progress};
