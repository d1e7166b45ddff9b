//! Hand-written kernels for CubeCL devices, and the runner that is made of them.
//!
//! Each module uses only those before it here, and none knows of a `Pass` or a `BurnModel`:
//!
//! 1. `kernels`, and the `gpu` that launches them.
//! 2. Weights: `matrix` and `projection`.
//! 3. Memory: `places`, `call`, `store`, `workspace` and `cache`.
//! 4. The `blocks`, the `embedding` around them, and a trained `head` that is made of both.
//! 5. The `transformer` of a checkpoint with its `limits`, and attention for a network of `tensors`.

mod blocks;
mod cache;
mod call;
mod embedding;
mod gpu;
mod head;
pub(crate) mod kernels;
mod limits;
mod matrix;
mod places;
mod projection;
mod store;
mod tensors;
mod transformer;
mod workspace;

pub(crate) use self::cache::{Cache, Nodes};
pub(crate) use self::gpu::Gpu;
pub(crate) use self::tensors::{TensorAttention, select_rows};
pub(crate) use self::transformer::FusedTransformer;
