use burn::tensor::{Device, Tensor};
use decode_checkpoint::Rotary;

use super::positions::Turns;
use super::weights::upload;

/// [`Turns`] on a device. Both tensors are `[nodes, 1, head_dim]`.
pub(super) struct Rotation {
    cos: Tensor<3>,
    sin: Tensor<3>,
}

impl Rotation {
    pub(super) fn new(rotary: &Rotary, positions: &[usize], device: &Device) -> Self {
        let Turns { cos, sin } = Turns::new(rotary, positions);
        let shape = [positions.len(), 1, 2 * rotary.frequencies.len()];
        Self { cos: upload(cos, shape, device), sin: upload(sin, shape, device) }
    }

    /// Turns `[nodes, heads, head_dim]`.
    pub(super) fn apply(&self, x: Tensor<3>) -> Tensor<3> {
        let half = x.dims()[2] / 2;
        let swapped = Tensor::cat(vec![x.clone().narrow(2, half, half), x.clone().narrow(2, 0, half)], 2);
        x * self.cos.clone() + swapped * self.sin.clone()
    }
}
