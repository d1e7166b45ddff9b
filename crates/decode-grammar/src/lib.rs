#![doc = include_str!("../README.md")]

mod compiler;
mod error;
mod grammar;
mod schema;
mod tokens;

pub use compiler::{Compiler, MAX_SOURCE_BYTES};
pub use error::{Error, Result};
pub use grammar::Grammar;
