use burn::tensor::{Device, Tensor};

use super::weights::upload;

/// The turn that each node of a pass gives its queries and keys. Both tensors are `[nodes, 1, head_dim]`.
pub(super) struct Rotation {
    cos: Tensor<3>,
    /// Negated in the first half of a head.
    sin: Tensor<3>,
}

impl Rotation {
    /// The sines are taken on the host, as a GPU's lose their accuracy at the angles of a long context.
    pub(super) fn new(frequencies: &[f32], positions: &[usize], device: &Device) -> Self {
        let (mut cos, mut sin) = (Vec::new(), Vec::new());
        for &position in positions {
            for sign in [-1.0, 1.0] {
                let angles = frequencies.iter().map(|frequency| position as f32 * frequency);
                cos.extend(angles.clone().map(f32::cos));
                sin.extend(angles.map(|angle| sign * angle.sin()));
            }
        }
        let shape = [positions.len(), 1, 2 * frequencies.len()];
        Self { cos: upload(cos, shape, device), sin: upload(sin, shape, device) }
    }

    /// Turns `[nodes, heads, head_dim]`.
    pub(super) fn apply(&self, x: Tensor<3>) -> Tensor<3> {
        let half = x.dims()[2] / 2;
        let swapped = Tensor::cat(vec![x.clone().narrow(2, half, half), x.clone().narrow(2, 0, half)], 2);
        x * self.cos.clone() + swapped * self.sin.clone()
    }
}
