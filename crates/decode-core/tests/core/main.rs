//! The tests of `decode-core`, in one binary.

mod cache;
mod decoder;
mod device;
mod models;
mod plain;
mod recurrent;
mod row;
mod scheduler;
mod support;
mod text;
mod traffic;
mod tree;
