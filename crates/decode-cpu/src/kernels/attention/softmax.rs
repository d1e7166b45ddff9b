//! From a segment's scores to its weights, and from the segments' sums to a query's result.

use std::f32::consts::LOG2_E;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16, u32x16};

use super::codes::{VALUE_PEAK, round};
use super::{BLOCK, SEGMENT, is_integer};
use crate::CacheType;
use crate::kernels::pointwise::exp;
use crate::kernels::{ROUND, sum_lanes};

/// The most that a segment's codes of weights may add up to before they are rounded, so that no sum of values overflows.
const WEIGHT_TOTAL: f32 = i32::MAX as f32 / VALUE_PEAK - SEGMENT as f32;
/// A weight that is this many halvings below the greatest counts as no less, which changes no code.
const MOST_HALVINGS: f32 = 40.0;

/// A segment's part in one query's softmax.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Share {
    /// The greatest score, and the sum of e^(score - max).
    max: f32,
    sum: f32,
    /// What 1 stands for in the weighted sum of the values.
    unit: f32,
}

/// Turns the first `len` scores into e^(score - max).
pub(crate) fn softmax(level: Level, scores: &mut [f32; SEGMENT], len: usize) -> Share {
    let padded = len.next_multiple_of(16);
    scores[len..padded].fill(f32::NEG_INFINITY);
    let vectors = scores[..padded].as_chunks_mut::<16>().0;
    dispatch!(level, simd => {
        let mut max = f32x16::splat(simd, f32::NEG_INFINITY);
        for lanes in vectors.iter() {
            max = max.max(f32x16::load_array_ref(simd, lanes));
        }
        let (max, mut sum) = (max.reduce_max(), f32x16::splat(simd, 0.0));
        for lanes in vectors.iter_mut() {
            let weights = exp(simd, f32x16::load_array_ref(simd, lanes) - max);
            weights.store_array(lanes);
            sum += weights;
        }
        Share { max, sum: sum_lanes(sum), unit: 1.0 }
    })
}

/// The integer scores of some queries, with the scales that make numbers of them. All see the same whole blocks of
/// positions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scaled<'a> {
    /// By query.
    pub(crate) query_scales: &'a [f32],
    /// By position.
    pub(crate) key_scales: &'a [f32],
    pub(crate) value_scales: &'a [f32],
}

impl Scaled<'_> {
    /// A score, a key's scale and a value's scale that give a position no weight.
    pub(crate) const PADDING: (u32, f32, f32) = (-1_i32 as u32, f32::INFINITY, 0.0);
}

/// Turns each query's `scores` into `codes` of e^(score - max) times the value's scale. The scores are overwritten.
///
/// Each step is taken for all the queries before the next, so that none waits for a sum or a maximum.
pub(crate) fn softmax_to_codes(
    level: Level,
    (scores, scaled): (&mut [u32], Scaled<'_>),
    codes: &mut [[u32; SEGMENT]],
    shares: &mut [Share],
) {
    let (key_scales, value_scales) = (scaled.key_scales.as_chunks().0, scaled.value_scales.as_chunks().0);
    let (scores, vectors): (&mut [[f32; 16]], _) = (bytemuck::cast_slice_mut(scores), key_scales.len());
    dispatch!(level, simd => {
        for (scores, share) in scores.chunks_exact_mut(vectors).zip(&mut *shares) {
            share.max = apply_scales(simd, scores, key_scales);
        }
        for ((scores, share), &scale) in scores.chunks_exact_mut(vectors).zip(&mut *shares).zip(scaled.query_scales) {
            *share = exponentiate(simd, scores, (share.max, scale), value_scales);
        }
        for ((weights, share), codes) in scores.chunks_exact(vectors).zip(&*shares).zip(codes) {
            let (codes, factor): (&mut [[i16; BLOCK]], _) = (bytemuck::cast_slice_mut(codes), share.unit.recip());
            for ([low, high], codes) in weights.as_chunks().0.iter().zip(codes) {
                round([f32x16::load_array_ref(simd, low), f32x16::load_array_ref(simd, high)], factor).store_array(codes);
            }
        }
    });
}

/// Turns the bits of integer scores into floats, times their keys' scales, and returns the greatest.
#[inline(always)]
fn apply_scales<S: Simd>(simd: S, scores: &mut [[f32; 16]], scales: &[[f32; 16]]) -> f32 {
    let mut max = f32x16::splat(simd, f32::NEG_INFINITY);
    for (lanes, scales) in scores.iter_mut().zip(scales) {
        let scores: f32x16<S> = f32x16::load_array_ref(simd, lanes).bitcast::<i32x16<S>>().to_float();
        let scores = scores * f32x16::load_array_ref(simd, scales);
        scores.store_array(lanes);
        max = max.max(scores);
    }
    max.reduce_max()
}

/// Turns scores into weights, which include their values' scales. The powers are right to 1e-4, as the codes are.
#[inline(always)]
fn exponentiate<S: Simd>(
    simd: S,
    scores: &mut [[f32; 16]],
    (max, query_scale): (f32, f32),
    value_scales: &[[f32; 16]],
) -> Share {
    /// 2^x from -0.5 to 0.5, with the least greatest error.
    const POLYNOMIAL: [f32; 4] = [0.055_171_67, 0.242_611_12, 0.693_260_97, 0.999_928_07];
    /// Rounds to a whole number, and leaves a float's exponent for that power of 2 in the low bits.
    const TO_EXPONENT: f32 = ROUND + 127.0;
    let to_halvings = query_scale * LOG2_E;
    let least = f32x16::splat(simd, -MOST_HALVINGS / to_halvings);
    let [mut sum, mut total, mut peak] = [f32x16::splat(simd, 0.0); 3];
    for (lanes, scales) in scores.iter_mut().zip(value_scales) {
        let x = least.max(f32x16::load_array_ref(simd, lanes) - max);
        let shifted = x.mul_add(to_halvings, TO_EXPONENT);
        let rest = x.mul_sub(to_halvings, shifted - TO_EXPONENT);
        let mut series = f32x16::splat(simd, POLYNOMIAL[0]);
        for &coefficient in &POLYNOMIAL[1..] {
            series = series.mul_add(rest, coefficient);
        }
        let power = series * (shifted.bitcast::<u32x16<S>>() << 23).bitcast::<f32x16<S>>();
        let weights = power * f32x16::load_array_ref(simd, scales);
        weights.store_array(lanes);
        (sum, total, peak) = (sum + power, total + weights, peak.max(weights));
    }
    let (by_peak, by_total) = (peak.reduce_max() / f32::from(i16::MAX), sum_lanes(total) / WEIGHT_TOTAL);
    // NaN fails the comparison, and so is kept.
    Share { max: max * query_scale, sum: sum_lanes(sum), unit: if by_total <= by_peak { by_peak } else { by_total } }
}

/// Writes what a query attends to, from each segment's share and weighted sum of values, in order. A `sink` is a score
/// with no value. `factors` is room.
pub(crate) fn merge(
    (level, stored): (Level, CacheType),
    (segments, sink): (&[(Share, &[u32])], Option<f32>),
    factors: &mut Vec<f32>,
    output: &mut [f32],
) {
    factors.clear();
    factors.extend(segments.iter().map(|(share, _)| share.max).chain(sink));
    let max = factors.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    factors.resize(factors.len().next_multiple_of(16), max);
    dispatch!(level, simd => {
        for lanes in factors.as_chunks_mut().0 {
            exp(simd, f32x16::load_array_ref(simd, lanes) - max).store_array(lanes);
        }
        let mut total = sink.map_or(0.0, |_| factors[segments.len()]);
        for (factor, (share, _)) in factors.iter_mut().zip(segments) {
            total += *factor * share.sum;
            *factor *= share.unit;
        }
        for (block, output) in output.chunks_mut(BLOCK).enumerate() {
            let mut sums = [f32x16::splat(simd, 0.0); 2];
            for (&factor, (_, words)) in factors.iter().zip(segments) {
                for (sum, words) in sums.iter_mut().zip(words[block * BLOCK..][..BLOCK].as_chunks().0) {
                    let words: i32x16<_> = u32x16::load_array_ref(simd, words).bitcast();
                    let values: f32x16<_> = if is_integer(stored) { words.to_float() } else { words.bitcast() };
                    *sum = values.mul_add(factor, *sum);
                }
            }
            let result = [(sums[0] * total.recip()).to_array(), (sums[1] * total.recip()).to_array()];
            output.copy_from_slice(&result.as_flattened()[..output.len()]);
        }
    });
}
