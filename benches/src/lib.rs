//! What the benchmarks share.

pub mod traffic;
