//! The network that a checkpoint describes, as fused kernels or as Burn's own operations.

mod plain;

use std::fmt;

#[cfg(feature = "wgpu")]
use burn::tensor::DType;
use burn::tensor::{Device, Tensor};
use decode_checkpoint::{Architecture, Head};
use decode_core::Limits;

use self::plain::PlainTransformer;
#[cfg(feature = "wgpu")]
use crate::fused::{FusedTransformer, Gpu};
use crate::{Error, Network, Pass, Result};

/// The [`Network`] that a checkpoint describes. It computes in `f32`.
pub struct Transformer {
    limits: Limits,
    blocks: usize,
    runner: Runner,
}

enum Runner {
    Plain(Box<PlainTransformer>),
    #[cfg(feature = "wgpu")]
    Fused(Box<FusedTransformer>),
}

impl Transformer {
    /// Copies the weights to `device`: for the fused kernels if they can reach its buffers, and otherwise as
    /// [`load_plain`](Self::load_plain) does. What that path lacks is an error, and never a reason to take the other.
    pub fn load(architecture: &Architecture, device: &Device) -> Result<Self> {
        Self::load_with_head(architecture, None, device)
    }

    /// Like [`load`](Self::load), with a trained head. The fused kernels run one for multi-token prediction. Any other
    /// is left out, as [`Limits::has_head`] then tells.
    #[cfg_attr(not(feature = "wgpu"), allow(unused_variables))]
    pub fn load_with_head(architecture: &Architecture, head: Option<&Head>, device: &Device) -> Result<Self> {
        let head = head.and_then(|head| match head {
            Head::Mtp(head) => Some(head),
            Head::Assistant(_) | Head::DFlash(_) => None,
        });
        #[cfg(feature = "wgpu")]
        if decode_cube::cube_device(device).is_some() {
            let fused = FusedTransformer::load(architecture, head, Gpu::new(device).ok_or(Error::WeakDevice)?)?;
            return Self::new(architecture, device, fused.limits(), Runner::Fused(Box::new(fused)));
        }
        Self::load_plain(architecture, device)
    }

    /// Copies the weights to `device` in `f32`, to run in Burn's own operations. That works on any device, but only for
    /// models whose layers are all the same plain attention and an MLP.
    pub fn load_plain(architecture: &Architecture, device: &Device) -> Result<Self> {
        let limits = Limits::new(architecture.vocab_size).context(architecture.context);
        Self::new(architecture, device, limits, Runner::Plain(Box::new(PlainTransformer::load(architecture, device)?)))
    }

    fn new(architecture: &Architecture, device: &Device, limits: Limits, runner: Runner) -> Result<Self> {
        // Uploads are queued, so a failed one would otherwise show only at the first row.
        device.sync().map_err(Error::device)?;
        Ok(Self { limits, blocks: architecture.blocks.len(), runner })
    }

    /// Whether it runs on the fused kernels.
    pub fn is_fused(&self) -> bool {
        !matches!(self.runner, Runner::Plain(_))
    }
}

impl Network for Transformer {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn states(&self, pass: &mut Pass<'_>) -> decode_core::Result<Tensor<2>> {
        match &self.runner {
            Runner::Plain(plain) => Ok(plain.states(pass)?),
            #[cfg(feature = "wgpu")]
            Runner::Fused(fused) => {
                let (nodes, dtype) = (pass.nodes(), pass.cache.dtype.unwrap_or(DType::F32));
                Ok(fused.states(nodes, pass.fused_cache(fused.gpu())?, dtype)?)
            }
        }
    }

    fn logits(&self, states: Tensor<2>) -> decode_core::Result<Tensor<2>> {
        match &self.runner {
            Runner::Plain(plain) => Ok(plain.logits(states)),
            #[cfg(feature = "wgpu")]
            Runner::Fused(fused) => Ok(fused.logits(states)?),
        }
    }

    #[cfg(feature = "wgpu")]
    fn guess(&self, pass: &mut Pass<'_>) -> decode_core::Result<Option<Tensor<2>>> {
        let Runner::Fused(fused) = &self.runner else { return Ok(None) };
        let (nodes, dtype) = (pass.nodes(), pass.cache.dtype.unwrap_or(DType::F32));
        Ok(fused.guess(nodes, pass.fused_cache(fused.gpu())?, dtype)?)
    }
}

impl fmt::Debug for Transformer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Transformer");
        fields.field("limits", &self.limits).field("blocks", &self.blocks).field("is_fused", &self.is_fused()).finish()
    }
}
