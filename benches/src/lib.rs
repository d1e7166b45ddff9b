//! What the benchmarks share.

pub mod heads;
pub mod traffic;
