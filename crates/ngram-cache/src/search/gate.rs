//! How far each clue is trusted: a network with one small hidden layer, whose weights `cargo xtask fit` finds.

use decode_core::SimdLevel;
use fearless_simd::{Level, dispatch};

use super::evidence::{CLUES, FEATURES};
use crate::network::{exp2, layer, relu};

/// One AVX-512 register. The gate runs at nearly every node, so its size is much of a draft's time.
pub(crate) const HIDDEN: usize = 16;

/// The last row of each layer is its bias.
pub(crate) struct Gate {
    pub(crate) hidden: [[f32; HIDDEN]; FEATURES + 1],
    pub(crate) output: [[f32; CLUES]; HIDDEN + 1],
}

impl Gate {
    /// Shares that add up to 1.
    #[inline]
    pub(crate) fn trust(&self, features: &[f32; FEATURES]) -> [f32; CLUES] {
        // The plain loops below are compiled once for each SIMD width. Every width adds in the same order.
        dispatch!(Level::from(SimdLevel::current()), _simd => self.shares(&self.activations(features)))
    }

    #[inline(always)]
    pub(crate) fn activations(&self, features: &[f32; FEATURES]) -> [f32; HIDDEN] {
        relu(layer(&self.hidden, features))
    }

    #[inline(always)]
    pub(crate) fn shares(&self, activations: &[f32; HIDDEN]) -> [f32; CLUES] {
        let mut weights = layer(&self.output, activations);
        for weight in &mut weights {
            *weight = exp2(*weight);
        }
        // Sums of four do not wait for each other, as one long sum would.
        let scale = weights.chunks(4).map(|four| four.iter().sum::<f32>()).sum::<f32>().recip();
        for weight in &mut weights {
            *weight *= scale;
        }
        weights
    }
}
