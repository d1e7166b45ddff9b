//! How far each voter is trusted: a network with one small hidden layer, whose weights `fit` finds.

use decode_core::SimdLevel;
use fearless_simd::{Level, dispatch};

use super::panel::{FEATURES, VOTERS};

pub(super) const HIDDEN: usize = 16;

/// The last row of each layer is its bias.
pub(super) struct Gate {
    pub(super) hidden: [[f32; HIDDEN]; FEATURES + 1],
    pub(super) output: [[f32; VOTERS]; HIDDEN + 1],
}

impl Gate {
    /// Shares that add up to 1.
    #[inline]
    pub(super) fn trust(&self, features: &[f32; FEATURES]) -> [f32; VOTERS] {
        // The plain loops below are compiled once for each SIMD width. Every width adds in the same order.
        dispatch!(Level::from(SimdLevel::current()), _simd => self.shares(&self.activations(features)))
    }

    #[inline(always)]
    pub(super) fn activations(&self, features: &[f32; FEATURES]) -> [f32; HIDDEN] {
        let mut sums = layer(&self.hidden, features);
        sums.iter_mut().for_each(|sum| *sum = if *sum > 0.0 { *sum } else { 0.0 });
        sums
    }

    #[inline(always)]
    pub(super) fn shares(&self, activations: &[f32; HIDDEN]) -> [f32; VOTERS] {
        let mut weights = layer(&self.output, activations);
        weights.iter_mut().for_each(|weight| *weight = exp2(*weight));
        let scale = weights.chunks(4).map(|four| four.iter().sum::<f32>()).sum::<f32>().recip();
        weights.iter_mut().for_each(|weight| *weight *= scale);
        weights
    }
}

#[inline(always)]
fn layer<const N: usize>(rows: &[[f32; N]], inputs: &[f32]) -> [f32; N] {
    let mut sums = rows[inputs.len()];
    for (row, input) in rows.iter().zip(inputs) {
        sums.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight * input);
    }
    sums
}

/// About 2^x: straight between whole powers. Unlike the standard library's, it vectorises and is the same everywhere.
#[inline(always)]
fn exp2(x: f32) -> f32 {
    // Adding 384 puts 15 bits of the fraction, and above them the whole part, at the low end of the mantissa.
    f32::from_bits((x.clamp(-40.0, 40.0) + 383.0).to_bits() << 8 & 0x7fff_ff00)
}
