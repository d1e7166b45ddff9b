#![doc = include_str!("../README.md")]

mod backend;
mod cache;
mod error;
mod model;
mod network;
mod pass;
mod rows;
mod transformer;

pub use backend::{Adapter, Backend};
pub use error::{Error, Result};
pub use model::BurnModel;
pub use network::Network;
pub use pass::Pass;
pub use transformer::Transformer;
