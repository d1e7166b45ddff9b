#![doc = include_str!("../README.md")]

mod activations;
mod attention;
mod cache;
mod error;
mod forward;
mod instructions;
mod kernels;
mod logits;
mod memory;
mod model;
mod norm;
mod options;
mod packed;
mod stripes;
mod threads;
mod weights;

pub use error::Error;
pub use instructions::InstructionSet;
pub use memory::free_memory;
pub use model::CpuModel;
pub use options::{CacheType, CpuOptions, Quantization};
