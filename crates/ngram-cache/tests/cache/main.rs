//! The crate's tests, in one binary.

mod common;
mod drafts;
mod file;
mod memory;
mod recycle;
mod sglang;
mod shape;
