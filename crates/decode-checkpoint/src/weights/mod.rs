//! The tensors in a model's files, and views of them.

mod blocks;
mod file;
mod gguf;
mod layout;
mod matrix;
mod safetensors;
mod storage;
mod tensors;

pub use self::blocks::{BlockType, Coding, Factors, Groups, Levels};
pub(crate) use self::layout::Order;
pub use self::matrix::Matrix;
pub use self::storage::Dtype;
pub(crate) use self::tensors::Tensors;
