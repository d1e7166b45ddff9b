//! Queries, keys and values as integers, within bounds that keep every sum of their products within 32 bits.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i16x32, i32x16};

use super::BLOCK;
use crate::kernels::{ROUND, sum_lanes};

const BYTE_PEAK: f32 = i8::MAX as f32;
/// The greatest code of a query or a key, and of a value. Values leave two bits to their weights.
pub(crate) const KEY_PEAK: f32 = 258.0 * BYTE_PEAK;
pub(crate) const VALUE_PEAK: f32 = 64.0 * BYTE_PEAK;
/// The greatest length of a vector of codes. A score is at most the product of two lengths, and rounding to bytes adds
/// less than 3% to one.
const LENGTH: f32 = 45_000.0;
/// No scale is smaller, so that its inverse stays finite, and its product with a weight is no slow subnormal number.
const LEAST_SCALE: f32 = 1e-18;

/// Rounds whole blocks of `numbers` to codes of at most `peak`, and returns what a code of 1 stands for.
pub(crate) fn round_to_shorts(level: Level, numbers: &[f32], peak: f32, codes: &mut [i16]) -> f32 {
    let blocks = numbers.as_chunks().0;
    dispatch!(level, simd => {
        let scale = scale(simd, blocks, peak);
        for (block, codes) in blocks.iter().zip(codes.as_chunks_mut().0) {
            round(load(simd, block), scale.recip()).store_array(codes);
        }
        scale
    })
}

/// The same, with each code a byte times its block's multiplier.
pub(crate) fn round_to_bytes(
    level: Level,
    numbers: &[f32],
    peak: f32,
    (bytes, multipliers): (&mut [i8], &mut [u16]),
) -> f32 {
    let blocks = numbers.as_chunks().0;
    dispatch!(level, simd => {
        let scale = scale(simd, blocks, peak);
        for ((block, bytes), stored) in blocks.iter().zip(bytes.as_chunks_mut().0).zip(multipliers) {
            let [low, high] = load(simd, block);
            let own_peak = low.abs().max(high.abs()).reduce_max() / scale;
            let multiplier = (own_peak / BYTE_PEAK).ceil().clamp(1.0, peak / BYTE_PEAK);
            let (low, high) = round([low, high], (scale * multiplier).recip()).split();
            low.saturating_narrow(high).store_array(bytes);
            *stored = multiplier as u16;
        }
        scale
    })
}

#[inline(always)]
fn load<S: Simd>(simd: S, block: &[f32; BLOCK]) -> [f32x16<S>; 2] {
    [f32x16::from_slice(simd, &block[..16]), f32x16::from_slice(simd, &block[16..])]
}

#[inline(always)]
fn scale<S: Simd>(simd: S, blocks: &[[f32; BLOCK]], peak: f32) -> f32 {
    let (mut greatest, mut squares) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
    for block in blocks {
        for numbers in load(simd, block) {
            (greatest, squares) = (greatest.max(numbers.abs()), numbers.mul_add(numbers, squares));
        }
    }
    let (by_peak, by_length) = ((greatest.reduce_max() / peak).max(LEAST_SCALE), sum_lanes(squares).sqrt() / LENGTH);
    // NaN fails the comparison, so it reaches the scale, and then the logits.
    if by_length <= by_peak { by_peak } else { by_length }
}

/// The nearest integers to numbers times `factor`, which must fit 16 bits. NaN gives some other code.
#[inline(always)]
pub(super) fn round<S: Simd>([low, high]: [f32x16<S>; 2], factor: f32) -> i16x32<S> {
    let low: i32x16<S> = low.mul_add(factor, ROUND).bitcast();
    low.narrow(high.mul_add(factor, ROUND).bitcast())
}
