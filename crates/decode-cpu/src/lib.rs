#![doc = include_str!("../README.md")]

mod activations;
mod attention;
mod cache;
mod error;
mod forward;
mod kernels;
mod memory;
mod model;
mod norm;
mod packed;
mod threads;
mod weights;

pub use error::Error;
pub use model::{CpuModel, CpuOptions};
