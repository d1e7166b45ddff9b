#![doc = include_str!("../README.md")]

mod activations;
mod band;
mod blocks;
mod cores;
mod embedding;
mod error;
mod forward;
mod head;
mod instructions;
mod kept;
mod kernels;
mod layout;
mod logits;
mod memory;
mod model;
mod norm;
mod options;
mod packed;
mod stripes;
mod threads;
#[doc(hidden)]
pub mod timing;
mod weights;

pub use cores::performance_cores;
pub use decode_core::{CacheType, Quantization};
pub use error::Error;
pub use instructions::InstructionSet;
pub use memory::free_memory;
pub use model::CpuModel;
pub use options::CpuOptions;
