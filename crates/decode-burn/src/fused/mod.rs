//! Hand-written kernels for CubeCL devices, and the runner that is made of them.

mod attention;
#[allow(dead_code, reason = "the runner does not take experts yet")]
mod blocks {
    mod experts;
}
mod call;
mod gpu;
pub(crate) mod kernels;
mod matrix;
mod projection;
mod store;
mod transformer;
mod workspace;

pub(crate) use self::attention::{TensorAttention, select_rows};
pub(crate) use self::gpu::Gpu;
pub(crate) use self::store::Store;
pub(crate) use self::transformer::FusedTransformer;
pub(crate) use self::workspace::Workspace;
