//! The `decode` command, run as a user runs it.

mod burn;
mod chat;
mod common;
mod generate;
mod replay;
mod sample;
mod simulate;
