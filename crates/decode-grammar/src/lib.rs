#![doc = include_str!("../README.md")]

mod after;
mod compiler;
mod dead_ends;
mod error;
mod forcing;
mod grammar;
mod lark;
mod regex;
mod schema;
mod tokens;

pub use after::GrammarAfter;
pub use compiler::{Compiler, MAX_SOURCE_BYTES};
pub use error::{Error, Result};
pub use grammar::Grammar;
pub use lark::NamedSchema;
