use decode_checkpoint::{Matrix, Rotary};

use crate::Result;

/// How a model knows a token's position. A learned table is an `M`.
pub(crate) enum Positions<M> {
    /// It turns whole heads.
    Rotary(Rotary),
    Learned(M),
}

impl Positions<&Matrix> {
    pub(crate) fn load<M>(&self, load: impl FnOnce(&Matrix) -> Result<M>) -> Result<Positions<M>> {
        match self {
            Self::Rotary(rotary) => Ok(Positions::Rotary(rotary.clone())),
            Self::Learned(table) => Ok(Positions::Learned(load(table)?)),
        }
    }
}

/// The turn that each node gives its queries and keys. Both lists are `[nodes, head_dim]`.
pub(crate) struct Turns {
    pub(crate) cos: Vec<f32>,
    /// Negated in the first half of a head.
    pub(crate) sin: Vec<f32>,
}

impl Turns {
    /// The sines are taken on the host, as a GPU's lose their accuracy at the angles of a long context.
    pub(crate) fn new(rotary: &Rotary, positions: &[usize]) -> Self {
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
