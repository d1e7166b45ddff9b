use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::LogSoftmax;
use super::envelope::Envelope;
use super::lanes::{BLOCK, Line, block_max, larger, level};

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
    /// For each block of the row, the maxima of its 16 groups.
    pub(super) groups: Vec<Line<f32>>,
    /// The maxima of 256 sets of groups. Each spans the row, since the best tokens tend to crowd into the low ids.
    pub(super) summits: Vec<Line<f32>>,
    pub(super) envelope: Envelope,
}

impl Peaks {
    /// Reads `row` once.
    pub fn scan<'a>(&'a mut self, row: &'a [f32]) -> Scanned<'a> {
        self.groups.resize(row.len().div_ceil(BLOCK), Line::default());
        self.summits.resize(16, Line::default());
        let max = dispatch!(level(), simd => {
            group_maxima(simd, row, &mut self.groups);
            fold_groups(simd, &self.groups, &mut self.summits)
        });
        Scanned { row, peaks: self, max }
    }
}

/// A row that [`Peaks`] has read.
#[derive(Debug)]
pub struct Scanned<'a> {
    pub(super) row: &'a [f32],
    pub(super) peaks: &'a mut Peaks,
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
}

#[inline(always)]
fn group_maxima<S: Simd>(simd: S, row: &[f32], groups: &mut [Line<f32>]) {
    let (blocks, tail) = row.as_chunks::<BLOCK>();
    for (block, maxima) in blocks.iter().zip(groups.iter_mut()) {
        block_max(simd, block).store_array(&mut maxima.0);
    }
    if let Some(maxima) = groups.get_mut(blocks.len()) {
        block_max(simd, tail).store_array(&mut maxima.0);
    }
}

/// Fills `summits`, and returns the largest of them.
#[inline(always)]
fn fold_groups<S: Simd>(simd: S, groups: &[Line<f32>], summits: &mut [Line<f32>]) -> f32 {
    let mut max = f32x16::splat(simd, f32::NEG_INFINITY);
    for (first, summit) in summits.iter_mut().enumerate() {
        let mut lanes = f32x16::splat(simd, f32::NEG_INFINITY);
        for maxima in groups.iter().skip(first).step_by(16) {
            lanes = larger(maxima.load(simd), lanes);
        }
        lanes.store_array(&mut summit.0);
        max = larger(lanes, max);
    }
    max.reduce_max()
}
