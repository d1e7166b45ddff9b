use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::LogSoftmax;
use super::lanes::{BLOCK, block_max, larger, level};
use super::weights::Envelope;
use crate::TokenId;

/// Scratch space for finding a row's best logits in little more than one pass. Reuse it from row to row.
///
/// The pass keeps the maximum of each group of 16 logits, and questions then revisit only groups above a bound.
///
/// ```
/// let (mut peaks, mut best) = (decode_core::row::Peaks::default(), Vec::new());
/// peaks.scan(&[2.0, 5.0, 5.0, 1.0]).top_k(3, &mut best);
/// assert_eq!(best, [(1, 5.0), (2, 5.0), (0, 2.0)]);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Peaks {
    /// The maxima of groups of the row.
    pub(super) groups: Vec<f32>,
    pub(super) envelope: Envelope,
}

impl Peaks {
    /// Reads `row` once.
    pub fn scan<'a>(&'a mut self, row: &'a [f32]) -> Scanned<'a> {
        let mut summits = [[f32::NEG_INFINITY; 16]; 16];
        let max = dispatch!(level(), simd => {
            group_maxima(simd, row, &mut self.groups, &mut summits);
            block_max(simd, summits.as_flattened()).reduce_max()
        });
        Scanned { row, peaks: self, summits, max }
    }
}

/// A row that [`Peaks`] has read.
#[derive(Debug)]
pub struct Scanned<'a> {
    pub(super) row: &'a [f32],
    pub(super) peaks: &'a mut Peaks,
    /// The maxima of 256 sets of groups. Each spans the row, since the best tokens tend to crowd into the low ids.
    summits: [[f32; 16]; 16],
    pub(super) max: f32,
}

impl Scanned<'_> {
    /// The largest logit, or minus infinity if there is none.
    pub fn max(&self) -> f32 {
        self.max
    }

    /// The row's log-softmax, for one more pass.
    pub fn log_softmax(&self) -> LogSoftmax {
        LogSoftmax::with_max(self.row, self.max)
    }

    /// Replaces `out` with the tokens whose logit is at least `bound` and above minus infinity. Their order is
    /// arbitrary, but the same at every SIMD level.
    pub fn at_least(&self, bound: f32, out: &mut Vec<(TokenId, f32)>) {
        out.clear();
        dispatch!(level(), simd => collect(simd, self.row, &self.peaks.groups, bound.max(f32::MIN), out));
    }

    /// A bound that the `k` best logits reach, and on most rows few others.
    pub fn floor(&self, k: usize) -> f32 {
        // Each maximum is a logit of its own, so at least `k` logits reach a bound that `k` maxima reach.
        let maxima = match k {
            ..=1 => return self.max,
            2..=128 => self.summits.as_flattened(),
            _ => &self.peaks.groups,
        };
        dispatch!(level(), simd => bound_for(simd, maxima, self.max, k))
    }

    /// Replaces `out` with the `k` best tokens and their logits, best first; with fewer if the rest are minus infinity.
    pub fn top_k(&mut self, k: usize, out: &mut Vec<(TokenId, f32)>) {
        let Some(last) = k.checked_sub(1) else { return out.clear() };
        self.at_least(self.floor(k), out);
        let falling = |a: &f32, b: &f32| b.total_cmp(a);
        // Adding zero makes -0 and +0 a tie.
        let rank = |a: &(TokenId, f32), b: &(TokenId, f32)| falling(&(a.1 + 0.0), &(b.1 + 0.0)).then(a.0.cmp(&b.0));
        if out.len() > k {
            out.select_nth_unstable_by(last, rank);
            out.truncate(k);
        }
        out.sort_unstable_by(rank);
    }
}

#[inline(always)]
fn group_maxima<S: Simd>(simd: S, row: &[f32], groups: &mut Vec<f32>, summits: &mut [[f32; 16]; 16]) {
    groups.resize(row.len().div_ceil(BLOCK) * 16, 0.0);
    let (blocks, tail) = row.as_chunks::<BLOCK>();
    for (index, lanes) in groups.as_chunks_mut::<16>().0.iter_mut().enumerate() {
        let maxima = match blocks.get(index) {
            Some(block) => block_max(simd, block),
            None => block_max(simd, tail),
        };
        maxima.store_array(lanes);
        let summit = &mut summits[index % 16];
        larger(maxima, f32x16::load_array_ref(simd, summit)).store_array(summit);
    }
}

/// A bound that `k` of `maxima` reach, and at most an eighth more unless they are nearly tied.
#[inline(always)]
fn bound_for<S: Simd>(simd: S, maxima: &[f32], max: f32, k: usize) -> f32 {
    // Steps double until they pass the `k`-th, and from then on halve.
    let (mut low, mut high, mut step) = (f32::NEG_INFINITY, max.min(f32::MAX), 4.0);
    for _ in 0..24 {
        let bound = if low == f32::NEG_INFINITY { high - step } else { low / 2.0 + high / 2.0 };
        let mut count = 0;
        for lanes in maxima.as_chunks::<16>().0 {
            count += f32x16::load_array_ref(simd, lanes).simd_ge(bound).to_bitmask().count_ones() as usize;
        }
        if count < k {
            (high, step) = (bound, step * 2.0);
        } else if count - k <= k / 8 {
            return bound;
        } else {
            low = bound;
        }
    }
    low
}

#[inline(always)]
fn collect<S: Simd>(simd: S, row: &[f32], groups: &[f32], bound: f32, out: &mut Vec<(TokenId, f32)>) {
    for (index, (maxima, block)) in groups.as_chunks::<16>().0.iter().zip(row.chunks(BLOCK)).enumerate() {
        let mut lanes = f32x16::load_array_ref(simd, maxima).simd_ge(bound).to_bitmask();
        while lanes != 0 {
            for offset in (lanes.trailing_zeros() as usize..block.len()).step_by(16) {
                if block[offset] >= bound {
                    out.push(((index * BLOCK + offset) as TokenId, block[offset]));
                }
            }
            lanes &= lanes - 1;
        }
    }
}
