//! One pass over a row of logits that finds the best allowed token and its probability.

use std::f32::consts::LOG2_E;

use decode_core::{SimdLevel, TokenId, row};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, mask32x16, u32x16};

use crate::bans::{Bans, TILE, Tile};

/// The token with the highest finite logit that is not banned, and its softmax probability among all such tokens.
pub(crate) fn pick(logits: &[f32], bans: &Bans) -> Option<(TokenId, f32)> {
    let level: Level = SimdLevel::current().into();
    dispatch!(level, simd => pick_with(simd, logits, bans.tiles()))
}

#[inline(always)]
fn pick_with<S: Simd>(simd: S, logits: &[f32], bans: &[Tile]) -> Option<(TokenId, f32)> {
    let (mut token, mut max) = (None, f32::NEG_INFINITY);
    // The weights so far, relative to `max`. Tiles are added in f64, so that a long row does not drift.
    let mut total = 0.0;
    let mut allowed = [0.0; TILE];
    for (index, (logits, bans)) in logits.chunks(TILE).zip(bans).enumerate() {
        // Few tiles beat the best so far, so each is summed on the bet that it does not.
        if let Ok(logits) = logits.try_into()
            && let Some(sum) = sum_below(simd, logits, bans, max)
        {
            total += f64::from(sum);
            continue;
        }
        keep_allowed(simd, logits, bans, &mut allowed);
        let Some(offset) = row::argmax(&allowed) else { continue };
        let best = allowed[offset as usize];
        if best > max {
            total *= (f64::from(max) - f64::from(best)).exp();
            (token, max) = (Some((index * TILE) as TokenId + offset), best);
        }
        total += sum_below(simd, &allowed, bans, max).map_or(0.0, f64::from);
    }
    token.map(|token| (token, (f64::from(TERMS[3]) / total) as f32))
}

/// The sum of the allowed tokens' weights, unless one of their logits is above `max`.
#[inline(always)]
fn sum_below<S: Simd>(simd: S, logits: &[f32; TILE], bans: &Tile, max: f32) -> Option<f32> {
    // Far enough down to add nothing, and far enough from the subnormal numbers, which are slow.
    let floor = f32x16::splat(simd, -60.0);
    let (mut sums, mut highest) = ([f32x16::splat(simd, 0.0); WAYS], floor);
    for (logits, bans) in logits.as_chunks::<16>().0.as_chunks::<WAYS>().0.iter().zip(bans.as_chunks::<WAYS>().0) {
        let mut gaps = [floor; WAYS];
        for way in 0..WAYS {
            let gap = larger(f32x16::load_array_ref(simd, &logits[way]) - max, floor);
            gaps[way] = mask32x16::from_bitmask(simd, bans[way].into()).select(gap, floor);
            highest = highest.max(gaps[way]);
        }
        add_weights(gaps, &mut sums);
    }
    let mut sum = sums[0];
    for &other in &sums[1..] {
        sum += other;
    }
    (!highest.simd_gt(0.0).any_true()).then_some(sum.reduce_sum())
}

/// Copies a tile, with minus infinity for each token that is banned, not finite or past the end of the row.
#[inline(always)]
fn keep_allowed<S: Simd>(simd: S, logits: &[f32], bans: &Tile, out: &mut [f32; TILE]) {
    let nothing = f32x16::splat(simd, f32::NEG_INFINITY);
    out[..logits.len()].copy_from_slice(logits);
    out[logits.len()..].fill(f32::NEG_INFINITY);
    for (lanes, &bans) in out.as_chunks_mut::<16>().0.iter_mut().zip(bans) {
        let logits = f32x16::load_array_ref(simd, lanes);
        let allowed = mask32x16::from_bitmask(simd, bans.into()) & logits.simd_lt(f32::INFINITY);
        allowed.select(logits, nothing).store_array(lanes);
    }
}

/// Lane by lane, `value` if it is above `floor`, which NaN is not.
#[inline(always)]
fn larger<S: Simd>(value: f32x16<S>, floor: f32x16<S>) -> f32x16<S> {
    // x86's one instruction gives its second operand when the first is NaN.
    let is_x86 = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
    if is_x86 { value.max(floor) } else { value.simd_gt(floor).select(value, floor) }
}

/// Vectors in flight. An exponential is one long chain of operations, so several are stepped together.
const WAYS: usize = 4;

/// A minimax polynomial for 2^f on [-0.5, 0.5], good to 3e-6 of its value, from its f^3 term down. It is scaled so that
/// its f^4 term is 1, which saves a multiplication; the scale, its last term, cancels in a probability.
const TERMS: [f32; 4] = [5.834_005, 25.069_87, 72.329_59, 104.353];

/// Adds each gap's weight, `TERMS[3] * e^gap`, to its sum. A gap is from -60 to 0.
#[inline(always)]
fn add_weights<S: Simd>(gaps: [f32x16<S>; WAYS], sums: &mut [f32x16<S>; WAYS]) {
    // Adding 1.5 * 2^23 rounds to a whole number in the low bits, and 127 more makes that a float's exponent.
    const ROUND: f32 = 12_582_912.0 + 127.0;
    let (mut rounded, mut fractions, mut powers) = (gaps, gaps, gaps);
    for way in 0..WAYS {
        rounded[way] = gaps[way].mul_add(LOG2_E, ROUND);
        fractions[way] = gaps[way].mul_sub(LOG2_E, rounded[way] - ROUND);
        powers[way] = fractions[way] + TERMS[0];
    }
    for &term in &TERMS[1..] {
        for way in 0..WAYS {
            powers[way] = powers[way].mul_add(fractions[way], term);
        }
    }
    for way in 0..WAYS {
        let whole: f32x16<S> = (rounded[way].bitcast::<u32x16<S>>() << 23).bitcast();
        sums[way] = powers[way].mul_add(whole, sums[way]);
    }
}
