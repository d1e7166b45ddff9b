//! Activations as 8-bit codes.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16};

use crate::activations::Line;

/// 32 neighbouring inputs of one row, in one cache line. They have a scale of their own, so no other row affects them.
///
/// A weight's code is often stored with a constant added, which adds that constant times the sum of the inputs to a
/// product. A kernel cancels it by starting from one of the `less` fields.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub(crate) struct InputGroup {
    /// From -127 to 127, four to a quad.
    pub(super) codes: [i32; 8],
    pub(super) scale: f32,
    /// The sum of the values that the codes stand for.
    pub(super) total: f32,
    pub(super) less_8: i32,
    pub(super) less_16: i32,
    pub(super) less_128: i32,
    /// For each half of the inputs.
    pub(super) less_32: [i32; 2],
}

/// A group whose values are all smaller than this is scaled as if one reached it, so that the inverse stays finite,
/// and the scale times a weight's is no slow subnormal number.
const LEAST_PEAK: f32 = 1e-25;

/// Quantises `lines` (`[input / 16][row]`) into `groups` (`[input / 32][row]`).
pub(crate) fn quantise_inputs(level: Level, lines: &[Line], rows: usize, groups: &mut [InputGroup]) {
    dispatch!(level, simd => {
        for (lines, groups) in lines.chunks_exact(2 * rows).zip(groups.chunks_exact_mut(rows)) {
            for ((low, high), group) in lines.iter().zip(&lines[rows..]).zip(groups) {
                *group = quantise(f32x16::load_array_ref(simd, &low.0), f32x16::load_array_ref(simd, &high.0));
            }
        }
    });
}

#[inline(always)]
fn quantise<S: Simd>(low: f32x16<S>, high: f32x16<S>) -> InputGroup {
    // As integers, magnitudes keep their order and NaN is the greatest. So it reaches the scale, and then the logits.
    let magnitudes = low.abs().bitcast::<i32x16<S>>().max(high.abs().bitcast::<i32x16<S>>());
    let peak = f32::from_bits((magnitudes.reduce_max() as u32).max(LEAST_PEAK.to_bits()));
    let (scale, inverse) = (peak / 127.0, 127.0 / peak);
    let (low, high) = (round(low * inverse), round(high * inverse));
    let sums = [low.reduce_sum(), high.reduce_sum()];
    let sum = sums[0] + sums[1];
    let (low, high) = low.narrow(high).split();
    InputGroup {
        codes: bytemuck::cast(low.narrow(high).to_array()),
        scale,
        total: scale * sum as f32,
        less_8: -8 * sum,
        less_16: -16 * sum,
        less_128: -128 * sum,
        less_32: [-32 * sums[0], -32 * sums[1]],
    }
}

/// The nearest integers to values within a byte's range. NaN gives some other byte.
#[inline(always)]
fn round<S: Simd>(values: f32x16<S>) -> i32x16<S> {
    ((values + crate::kernels::ROUND).bitcast::<i32x16<S>>() << 24) >> 24
}
