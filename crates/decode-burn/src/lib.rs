#![doc = include_str!("../README.md")]

mod backend;
mod cache;
mod error;
#[cfg(feature = "wgpu")]
mod fused;
mod masked;
mod model;
mod network;
mod pass;
mod rows;
#[cfg(feature = "wgpu")]
mod select;
mod transformer;

pub use backend::{Adapter, Backend};
#[doc(no_inline)]
pub use burn::tensor::DType;
pub use error::{Error, Result};
pub use model::BurnModel;
pub use network::Network;
pub use pass::Pass;
pub use rows::TensorRows;
pub use transformer::Transformer;
