//! SIMD passes over a row of logits.
//!
//! NaN counts as minus infinity and ties go to the lowest id. Every pass works on 16 lanes in a fixed order and
//! without fused operations, so its result is the same to the bit at any SIMD level.

mod envelope;
mod half;
mod lanes;
mod peaks;
mod select;
mod softmax;
mod weights;

pub use envelope::Heights;
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
pub use half::{widen_bf16, widen_f16};
pub use peaks::{Peaks, Scanned};
pub use select::keep_best;
pub use softmax::LogSoftmax;
pub use weights::Spread;

use crate::TokenId;
use lanes::{BLOCK, block_max, level};

/// The largest logit, or minus infinity if there is none.
pub fn max(row: &[f32]) -> f32 {
    dispatch!(level(), simd => best_stretch(simd, row)).0
}

/// The token with the largest logit, unless every logit is NaN or minus infinity.
pub fn argmax(row: &[f32]) -> Option<TokenId> {
    dispatch!(level(), simd => argmax_with(simd, row))
}

/// Logits between two looks at the running maximum.
const STRETCH: usize = 4 * BLOCK;

/// The largest logit, and where the first stretch that holds it starts.
#[inline(always)]
fn best_stretch<S: Simd>(simd: S, row: &[f32]) -> (f32, usize) {
    let mut best = (f32::NEG_INFINITY, 0);
    for (index, stretch) in row.chunks(STRETCH).enumerate() {
        let maxima = block_max(simd, stretch);
        if maxima.simd_gt(best.0).any_true() {
            best = (maxima.reduce_max(), index * STRETCH);
        }
    }
    best
}

#[inline(always)]
fn argmax_with<S: Simd>(simd: S, row: &[f32]) -> Option<TokenId> {
    let (max, mut start) = best_stretch(simd, row);
    if max == f32::NEG_INFINITY {
        return None;
    }
    for lanes in row[start..].as_chunks::<16>().0 {
        if f32x16::load_array_ref(simd, lanes).simd_eq(max).any_true() {
            break;
        }
        start += 16;
    }
    row[start..].iter().position(|&logit| logit == max).map(|offset| (start + offset) as TokenId)
}
