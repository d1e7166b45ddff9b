use burn::tensor::DType;

use crate::Backend;

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong in opening a device or running a model on it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("there is no backend named {name:?}; use ndarray, flex or wgpu")]
    UnknownBackend { name: String },
    #[error("this build has no {backend} backend; build with the feature `{backend}`")]
    NotBuilt { backend: Backend },
    #[error(
        "wgpu found no adapter that it can use ({reason}); install a GPU driver, or Mesa's software Vulkan \
         (`apt-get install mesa-vulkan-drivers` on Debian)"
    )]
    NoAdapter { reason: String },
    #[error("the device failed: {reason}")]
    Device { reason: String },
    #[error(
        "the device does not allow a kernel 256 threads, 32 KiB of shared memory and 8 buffers; use the backend cpu, or \
         `Transformer::load_plain`"
    )]
    WeakDevice,
    #[error(
        "the checkpoint uses {what}, which decode-burn does not run on this device; use the backend cpu (the crate \
         decode-cpu)"
    )]
    Unsupported { what: String },
    #[error("the network's {what} have the shape {actual:?}, and must have {expected:?}")]
    Shape { what: &'static str, actual: Vec<usize>, expected: Vec<usize> },
    #[error("the network's {what} are on {actual}, not on the model's {expected}; build both on one device")]
    WrongDevice { what: &'static str, actual: String, expected: String },
    #[error("the network attended {actual} times in this pass and {expected} times before; do so once in each layer")]
    LayerCount { actual: usize, expected: usize },
    #[error(transparent)]
    Checkpoint(#[from] decode_checkpoint::Error),
    #[error("layer {layer} of the network attends in another way than before; keep the layers' order in every pass")]
    LayerChanged { layer: usize },
    #[error("this device cannot keep the KV cache in {dtype:?}; use F32, or F16 on flex or wgpu")]
    CacheDtype { dtype: DType },
    #[error(
        "{what} would need a buffer of {bytes} bytes, and the adapter's limit is {limit}; use a shorter context, fewer \
         requests at once or a 16-bit cache"
    )]
    BufferTooLarge { what: &'static str, bytes: usize, limit: usize },
    #[error(
        "the device ran out of memory for {what}, at a buffer of {bytes} bytes; use a smaller model, a shorter context \
         or a 16-bit cache"
    )]
    OutOfMemory { what: &'static str, bytes: usize },
}

impl Error {
    pub(crate) fn device(cause: impl std::fmt::Display) -> Self {
        Self::Device { reason: cause.to_string() }
    }
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
