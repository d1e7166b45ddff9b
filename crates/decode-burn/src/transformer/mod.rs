//! The network that a checkpoint describes, as fused kernels or as Burn's own operations.

mod description;
mod plain;
mod positions;

use std::fmt;

use burn::tensor::{Device, Tensor};
use decode_checkpoint::Architecture;
use decode_core::Limits;

pub(crate) use self::description::{Description, Function, Layer};
use self::plain::PlainTransformer;
pub(crate) use self::positions::{Positions, Turns};
#[cfg(feature = "wgpu")]
use crate::fused::{FusedTransformer, Gpu};
use crate::{Error, Network, Pass, Result};

/// The [`Network`] that a checkpoint describes. It computes in `f32`.
pub struct Transformer {
    limits: Limits,
    layers: usize,
    runner: Runner,
}

enum Runner {
    Plain(Box<PlainTransformer>),
    #[cfg(feature = "wgpu")]
    Fused(Box<FusedTransformer>),
}

impl Transformer {
    /// Copies the weights to `device`: for the fused kernels if they can run this model there, and otherwise as
    /// [`load_plain`](Self::load_plain) does.
    pub fn load(architecture: &Architecture, device: &Device) -> Result<Self> {
        #[cfg(feature = "wgpu")]
        if let (Some(gpu), description) = (Gpu::new(device), Description::new(architecture)?)
            && FusedTransformer::takes(&description)
        {
            let runner = Runner::Fused(Box::new(FusedTransformer::load(&description, gpu.clone())?));
            let mut transformer = Self::new(&description, device, runner)?;
            // A call's logits must fit one buffer.
            transformer.limits.rows_per_call = (gpu.largest_buffer() / (4 * architecture.vocab_size)).max(1);
            return Ok(transformer);
        }
        Self::load_plain(architecture, device)
    }

    /// Copies the weights to `device` in `f32`, to run in Burn's own operations. That works on any device, and is the
    /// reference for the fused kernels.
    pub fn load_plain(architecture: &Architecture, device: &Device) -> Result<Self> {
        let description = Description::new(architecture)?;
        Self::new(&description, device, Runner::Plain(Box::new(PlainTransformer::load(&description, device)?)))
    }

    fn new(Description { architecture, layers, .. }: &Description, device: &Device, runner: Runner) -> Result<Self> {
        // Uploads are queued, so a failed one would otherwise show only at the first row.
        device.sync().map_err(Error::device)?;
        let limits = Limits::new(architecture.vocab_size).context(architecture.context);
        Ok(Self { limits, layers: layers.len(), runner })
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
            Runner::Fused(fused) => Ok(fused.states(pass)?),
        }
    }

    fn logits(&self, states: Tensor<2>) -> decode_core::Result<Tensor<2>> {
        match &self.runner {
            Runner::Plain(plain) => Ok(plain.logits(states)),
            #[cfg(feature = "wgpu")]
            Runner::Fused(fused) => Ok(fused.logits(states)?),
        }
    }
}

impl fmt::Debug for Transformer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Transformer");
        fields.field("limits", &self.limits).field("layers", &self.layers).field("is_fused", &self.is_fused()).finish()
    }
}

/// Makes `bias`, which has a number for each token, bar the suppressed ones.
pub(crate) fn suppress(architecture: &Architecture, bias: &mut [f32]) {
    for &token in &architecture.suppressed_tokens {
        bias[token as usize] = f32::NEG_INFINITY;
    }
}
