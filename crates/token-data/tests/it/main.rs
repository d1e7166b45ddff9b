//! The crate's tests, in one binary.

mod allocations;
mod candidates;
mod chain;
mod common;
mod device;
mod draws;
mod history;
mod paths;
mod settings;
mod traps;
mod vectors;
mod warpers;
