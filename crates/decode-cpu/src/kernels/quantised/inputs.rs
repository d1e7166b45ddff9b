//! Activations as 8-bit codes.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16};

use crate::activations::Line;
use crate::kernels::lanes::Vectors;

/// 32 neighbouring inputs of one row, in one cache line. They have a scale of their own, so no other row affects them.
///
/// Centred codes are stored with a constant added, which adds that constant times the sum of the inputs to a product.
/// A kernel cancels it by starting from one of the `less` fields. If it sums in 16 bits, each is two such numbers: one
/// for the first two inputs of every quad, and one for the last two.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub(crate) struct InputGroup {
    /// From -127 to 127, four to a quad.
    pub(super) codes: [i32; 8],
    pub(super) scale: f32,
    /// The sum of the values that the codes stand for, and that of the first half of them.
    pub(super) totals: [f32; 2],
    less_8: i32,
    less_16: i32,
    less_128: i32,
    /// For each half of the inputs.
    less_32: [i32; 2],
}

impl InputGroup {
    /// What the sum with centred codes of this width starts from, in the first (0) or second (1) half of the inputs.
    #[inline(always)]
    pub(super) fn start(&self, bits: usize, half: usize) -> i32 {
        match (bits, half) {
            (4, 0) => self.less_8,
            (5, 0) => self.less_16,
            (6, _) => self.less_32[half],
            (8, 0) => self.less_128,
            _ => 0,
        }
    }
}

/// A group whose values are all smaller than this is scaled as if one reached it, so that the inverse stays finite,
/// and the scale times a weight's is no slow subnormal number.
const LEAST_PEAK: f32 = 1e-25;

/// Quantises `lines` (`[input / 16][row]`) into `groups` (`[input / 32][row]`).
pub(crate) fn quantise_inputs(level: Level, vectors: Vectors, lines: &[Line], rows: usize, groups: &mut [InputGroup]) {
    let in_shorts = super::sums_in_shorts(vectors);
    dispatch!(level, simd => {
        for (lines, groups) in lines.chunks_exact(2 * rows).zip(groups.chunks_exact_mut(rows)) {
            for ((low, high), group) in lines.iter().zip(&lines[rows..]).zip(groups) {
                *group = quantise(f32x16::load_array_ref(simd, &low.0), f32x16::load_array_ref(simd, &high.0), in_shorts);
            }
        }
    });
}

#[inline(always)]
fn quantise<S: Simd>(low: f32x16<S>, high: f32x16<S>, in_shorts: bool) -> InputGroup {
    // As integers, magnitudes keep their order and NaN is the greatest. So it reaches the scale, and then the logits.
    let magnitudes = low.abs().bitcast::<i32x16<S>>().max(high.abs().bitcast::<i32x16<S>>());
    let peak = f32::from_bits((magnitudes.reduce_max() as u32).max(LEAST_PEAK.to_bits()));
    let (scale, inverse) = (peak / 127.0, 127.0 / peak);
    let (low, high) = (round(low * inverse), round(high * inverse));
    let halves = [sum_by_pairs(low), sum_by_pairs(high)];
    let whole = [halves[0][0] + halves[1][0], halves[0][1] + halves[1][1]];
    let less = |centre: i32, [first, last]: [i32; 2]| match in_shorts {
        true => ((-centre * first) & 0xFFFF) | ((-centre * last) << 16),
        false => -centre * (first + last),
    };
    let total = |[first, last]: [i32; 2]| scale * (first + last) as f32;
    let (low, high) = low.narrow(high).split();
    InputGroup {
        codes: bytemuck::cast(low.narrow(high).to_array()),
        scale,
        totals: [total(whole), total(halves[0])],
        less_8: less(8, whole),
        less_16: less(16, whole),
        less_128: less(128, whole),
        less_32: [less(32, halves[0]), less(32, halves[1])],
    }
}

/// The sum of the first two codes of every quad, and that of the last two.
#[inline(always)]
fn sum_by_pairs<S: Simd>(codes: i32x16<S>) -> [i32; 2] {
    let (low, high) = codes.split();
    let (low, high) = (low + high).split();
    let [a, b, c, d] = (low + high).to_array();
    [a + b, c + d]
}

/// The nearest integers to values within a byte's range. NaN gives some other byte.
#[inline(always)]
fn round<S: Simd>(values: f32x16<S>) -> i32x16<S> {
    ((values + crate::kernels::ROUND).bitcast::<i32x16<S>>() << 24) >> 24
}
