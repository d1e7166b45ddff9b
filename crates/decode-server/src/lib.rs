#![doc = include_str!("../README.md")]

mod anthropic;
mod app;
mod error;
mod fault;
mod http;
mod log;
mod metrics;
mod models;
mod openai;
mod options;
mod reply;
mod request;
mod server;
mod tokens;

pub use error::Error;
pub use log::LogEntry;
pub use options::Options;
pub use server::Server;
