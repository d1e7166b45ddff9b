//! The `decode` command, run as a user runs it.

mod burn;
mod chat;
mod common;
mod download;
mod generate;
#[allow(dead_code, reason = "the hub's own tests use the rest")]
#[path = "../../../decode-hub/tests/hub/server.rs"]
mod hub;
mod replay;
mod sample;
#[cfg(unix)]
mod serve;
mod simulate;
