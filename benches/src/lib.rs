//! What the benchmarks share.

pub mod beams;
pub mod heads;
pub mod npy;
pub mod traffic;
