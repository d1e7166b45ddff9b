//! The vector operations that the passes are built from.

use std::f32::consts::{LN_2, LOG2_E};

use fearless_simd::prelude::*;
use fearless_simd::{Level, f32x16, u32x16};

use crate::SimdLevel;

/// Logits that one vector of maxima stands for: 16 in each lane.
pub(super) const BLOCK: usize = 256;

/// One vector in memory, on a cache line of its own.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub(super) struct Line<T>(pub(super) [T; 16]);

impl Line<f32> {
    #[inline(always)]
    pub(super) fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }
}

#[inline]
pub(super) fn level() -> Level {
    SimdLevel::current().into()
}

/// Lane by lane, `value` if it is larger than `best`, which is never NaN.
#[inline(always)]
pub(super) fn larger<S: Simd>(value: f32x16<S>, best: f32x16<S>) -> f32x16<S> {
    // x86's one instruction gives its second operand when the first is NaN.
    if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
        return value.max(best);
    }
    // Arm's maximum of numbers passes over a quiet NaN, but not over a signalling one.
    value.simd_gt(best).select(value, best)
}

/// Loads fewer than 16 logits, filling up with minus infinity.
#[inline(always)]
pub(super) fn load_tail<S: Simd>(simd: S, tail: &[f32]) -> f32x16<S> {
    let mut lanes = [f32::NEG_INFINITY; 16];
    lanes[..tail.len()].copy_from_slice(tail);
    f32x16::load_array(simd, lanes)
}

/// Lane `l` holds the largest of `block[l]`, `block[l + 16]` and so on.
#[inline(always)]
pub(super) fn block_max<S: Simd>(simd: S, block: &[f32]) -> f32x16<S> {
    let (vectors, tail) = block.as_chunks::<16>();
    let (pairs, odd) = vectors.as_chunks::<2>();
    let mut even_max = f32x16::splat(simd, f32::NEG_INFINITY);
    let mut odd_max = even_max;
    for [first, second] in pairs {
        even_max = larger(f32x16::load_array_ref(simd, first), even_max);
        odd_max = larger(f32x16::load_array_ref(simd, second), odd_max);
    }
    if let [last] = odd {
        even_max = larger(f32x16::load_array_ref(simd, last), even_max);
    }
    if !tail.is_empty() {
        odd_max = larger(load_tail(simd, tail), odd_max);
    }
    larger(even_max, odd_max)
}

/// Runs `$body` on each 16 logits of `$logits`, with the last filled up. A closure might not be inlined, and would
/// then lose the SIMD level.
macro_rules! for_each_vector {
    ($simd:expr, $logits:expr, |$vector:ident| $body:block) => {{
        let (vectors, tail) = $logits.as_chunks::<16>();
        for lanes in vectors {
            let $vector = f32x16::load_array_ref($simd, lanes);
            $body
        }
        if !tail.is_empty() {
            let $vector = super::lanes::load_tail($simd, tail);
            $body
        }
    }};
}
pub(super) use for_each_vector;

/// Adds up short sums in `f64`, so that a long row does not drift.
#[derive(Clone, Copy, Default)]
pub(super) struct Total([f64; 16]);

impl Total {
    #[inline(always)]
    pub(super) fn add<S: Simd>(&mut self, sums: f32x16<S>) {
        for (total, lane) in self.0.iter_mut().zip(sums.to_array()) {
            *total += f64::from(lane);
        }
    }

    #[inline(always)]
    pub(super) fn sum(&self) -> f64 {
        self.0.iter().sum()
    }
}

/// Raises whatever is below -87, and NaN, to -87, whose exponential is about the least normal `f32`.
#[inline(always)]
pub(super) fn clamp_power<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    larger(x, f32x16::splat(simd, -87.0))
}

/// e^x for a [clamped](clamp_power) x <= 0, to about 3e-7 of the value near 0.
#[inline(always)]
pub(super) fn exp<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
    const ROUND: f32 = 12_582_912.0;
    let power = x * LOG2_E;
    let shifted = power + ROUND;
    let f = power - (shifted - ROUND);
    let fraction =
        ((((f * 0.001_326_472_7 + 0.009_671_513) * f + 0.055_507_336) * f + 0.240_222_42) * f + LN_2) * f + 1.0;
    (fraction.bitcast::<u32x16<S>>() + (shifted.bitcast::<u32x16<S>>() << 23)).bitcast()
}
