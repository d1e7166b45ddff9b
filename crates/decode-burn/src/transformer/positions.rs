use decode_checkpoint as checkpoint;

use crate::{Error, Result};

/// A [`checkpoint::Positions`] whose table, if it has one, is an `M` on a device.
pub(crate) enum Positions<M> {
    Rotary(Vec<f32>),
    Learned(M),
}

impl<M> Positions<M> {
    pub(crate) fn load(
        positions: &checkpoint::Positions,
        load: impl FnOnce(&checkpoint::Matrix) -> Result<M>,
    ) -> Result<Self> {
        match positions {
            checkpoint::Positions::Rotary(frequencies) => Ok(Self::Rotary(frequencies.clone())),
            checkpoint::Positions::Learned(table) => Ok(Self::Learned(load(table)?)),
            _ => Err(Error::Unsupported { what: "positions that are neither rotary nor learned".into() }),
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
    pub(crate) fn new(frequencies: &[f32], positions: &[usize]) -> Self {
        let (mut cos, mut sin) = (Vec::new(), Vec::new());
        for &position in positions {
            for sign in [-1.0, 1.0] {
                let angles = frequencies.iter().map(|frequency| position as f32 * frequency);
                cos.extend(angles.clone().map(f32::cos));
                sin.extend(angles.map(|angle| sign * angle.sin()));
            }
        }
        Self { cos, sin }
    }
}
