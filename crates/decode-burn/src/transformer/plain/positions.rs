use decode_checkpoint::{Matrix, Rotary};

use crate::Result;

/// How a model knows a token's position. A learned table is an `M`.
pub(super) enum Positions<M> {
    /// It turns whole heads.
    Rotary(Rotary),
    Learned(M),
}

impl Positions<&Matrix> {
    pub(super) fn load<M>(&self, load: impl FnOnce(&Matrix) -> Result<M>) -> Result<Positions<M>> {
        match self {
            Self::Rotary(rotary) => Ok(Positions::Rotary(rotary.clone())),
            Self::Learned(table) => Ok(Positions::Learned(load(table)?)),
        }
    }
}

/// The turn that each node gives its queries and keys. Both lists are `[nodes, head_dim]`.
pub(super) struct Turns {
    pub(super) cos: Vec<f32>,
    /// Negated in the first half of a head.
    pub(super) sin: Vec<f32>,
}

impl Turns {
    /// The sines are taken on the host, as a GPU's lose their accuracy at the angles of a long context.
    pub(super) fn new(rotary: &Rotary, positions: &[usize]) -> Self {
        let (mut cos, mut sin) = (Vec::new(), Vec::new());
        for &position in positions {
            for sign in [-1.0, 1.0] {
                for angle in rotary.frequencies_at(position).map(|frequency| position as f32 * frequency) {
                    cos.push(rotary.amplitude * angle.cos());
                    sin.push(rotary.amplitude * sign * angle.sin());
                }
            }
        }
        Self { cos, sin }
    }
}
