use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::LogSoftmax;
use super::lanes::{BLOCK, block_max, level};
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
    groups: Vec<f32>,
    /// The maxima of groups of those, in no order.
    summits: Vec<f32>,
}

impl Peaks {
    /// Reads `row` once.
    pub fn scan<'a>(&'a mut self, row: &'a [f32]) -> Scanned<'a> {
        let max = dispatch!(level(), simd => {
            group_maxima(simd, row, &mut self.groups);
            group_maxima(simd, &self.groups, &mut self.summits);
            block_max(simd, &self.summits).reduce_max()
        });
        Scanned { row, peaks: self, max }
    }
}

/// A row that [`Peaks`] has read.
#[derive(Debug)]
pub struct Scanned<'a> {
    row: &'a [f32],
    peaks: &'a mut Peaks,
    max: f32,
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

    /// Replaces `out` with the `k` best tokens and their logits, best first; with fewer if the rest are minus infinity.
    pub fn top_k(&mut self, k: usize, out: &mut Vec<(TokenId, f32)>) {
        let Some(last) = k.checked_sub(1) else { return out.clear() };
        // Each maximum is a logit of its own, so at least `k` logits reach the `k`-th largest maximum.
        let falling = |a: &f32, b: &f32| b.total_cmp(a);
        let bound = if 2 * last < self.peaks.summits.len() {
            *self.peaks.summits.select_nth_unstable_by(last, falling).1
        } else if last < self.peaks.groups.len() {
            out.clear();
            out.extend(self.peaks.groups.iter().map(|&max| (0, max)));
            out.select_nth_unstable_by(last, |a, b| falling(&a.1, &b.1)).1.1
        } else {
            f32::MIN
        };
        self.at_least(bound, out);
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
fn group_maxima<S: Simd>(simd: S, values: &[f32], maxima: &mut Vec<f32>) {
    maxima.resize(values.len().div_ceil(BLOCK) * 16, 0.0);
    let (blocks, tail) = values.as_chunks::<BLOCK>();
    let maxima = maxima.as_chunks_mut::<16>().0;
    for (block, lanes) in blocks.iter().zip(maxima.iter_mut()) {
        block_max(simd, block).store_array(lanes);
    }
    if let Some(lanes) = maxima.get_mut(blocks.len()) {
        block_max(simd, tail).store_array(lanes);
    }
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
