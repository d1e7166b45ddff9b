//! The three loops of attention: scores against keys, their softmax, and the weighted sum of values.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::pointwise::exp;
use super::prefetch::CacheLevel;
use super::{for_each_tile, halves, not_unrolled, sum_lanes};
use crate::CacheType;
use crate::activations::Line;

/// Positions in a segment. Their weights for a tile's queries fit in the first-level cache.
pub(crate) const SEGMENT: usize = 256;

/// Part of the cache that a kernel reads, and how many bytes past each line it should ask for what it will read next.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) ahead: usize,
}

/// 16 numbers in the cache.
trait Stored: bytemuck::Pod {
    fn widen<S: Simd>(&self, simd: S) -> f32x16<S>;
}

impl Stored for [f32; 16] {
    #[inline(always)]
    fn widen<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, self)
    }
}

impl Stored for [u16; 16] {
    #[inline(always)]
    fn widen<S: Simd>(&self, simd: S) -> f32x16<S> {
        halves::widen(simd, self)
    }
}

/// Scores `queries` (`[dimension / 16][query]`) against one panel of keys (`[dimension][slot]`), and writes query
/// `q`'s scores from `scores[q * stride]`.
pub(crate) fn score_panel(
    (level, stored): (Level, CacheType),
    keys: Span<'_>,
    queries: &[Line],
    count: usize,
    scores: &mut [f32],
    stride: usize,
) {
    #[inline(always)]
    fn tiles<S: Simd, T: Stored>(
        simd: S,
        keys: Span<'_>,
        queries: &[Line],
        count: usize,
        scores: &mut [f32],
        stride: usize,
    ) {
        let lines: &[T] = bytemuck::cast_slice(keys.bytes);
        for_each_tile!(simd: S, 0..count, |first, R, P| {
            let mut sums = [[f32x16::splat(simd, 0.0); P]; R];
            for (lines, queries) in lines.chunks_exact(not_unrolled(16) * P).zip(queries.chunks_exact(count)) {
                let queries = &queries[first..][..R];
                for (dimension, lines) in lines.chunks_exact(P).enumerate() {
                    step::<S, T, R, P>(simd, &mut sums, lines, keys.ahead, |row| queries[row].0[dimension % 16]);
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                for (vector, sum) in sums.iter().enumerate() {
                    sum.store_slice(&mut scores[(first + row) * stride + 16 * vector..][..16]);
                }
            }
        });
    }
    dispatch!(level, simd => match stored {
        CacheType::F32 => tiles::<_, [f32; 16]>(simd, keys, queries, count, scores, stride),
        CacheType::F16 => tiles::<_, [u16; 16]>(simd, keys, queries, count, scores, stride),
    });
}

/// Adds to `output` (`[query][stride]`) one panel of columns of the values in `spans` (`[slot][column]`), which are at
/// the positions from `position` on, weighted by `weights[query][position]`.
pub(crate) fn weigh_values(
    (level, stored): (Level, CacheType),
    spans: &[Span<'_>],
    weights: &[[f32; SEGMENT]],
    (queries, position): (Range<usize>, usize),
    (output, stride): (&mut [f32], usize),
) {
    #[inline(always)]
    fn tiles<S: Simd, T: Stored>(
        simd: S,
        spans: &[Span<'_>],
        weights: &[[f32; SEGMENT]],
        (queries, start): (Range<usize>, usize),
        (output, stride): (&mut [f32], usize),
    ) {
        for_each_tile!(simd: S, queries, |first, R, P| {
            let mut sums = [[f32x16::splat(simd, 0.0); P]; R];
            for (row, sums) in sums.iter_mut().enumerate() {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = f32x16::from_slice(simd, &output[(first + row) * stride + 16 * vector..][..16]);
                }
            }
            let (weights, mut position) = (&weights[first..][..R], start);
            for span in spans {
                for lines in bytemuck::cast_slice::<u8, T>(span.bytes).chunks_exact(P) {
                    step::<S, T, R, P>(simd, &mut sums, lines, span.ahead, |row| weights[row][position % SEGMENT]);
                    position += 1;
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                for (vector, sum) in sums.iter().enumerate() {
                    sum.store_slice(&mut output[(first + row) * stride + 16 * vector..][..16]);
                }
            }
        });
    }
    dispatch!(level, simd => match stored {
        CacheType::F32 => tiles::<_, [f32; 16]>(simd, spans, weights, (queries, position), (output, stride)),
        CacheType::F16 => tiles::<_, [u16; 16]>(simd, spans, weights, (queries, position), (output, stride)),
    });
}

/// Adds `factor(row)` times `lines` to each row of sums.
#[inline(always)]
fn step<S: Simd, T: Stored, const R: usize, const P: usize>(
    simd: S,
    sums: &mut [[f32x16<S>; P]; R],
    lines: &[T],
    ahead: usize,
    factor: impl Fn(usize) -> f32,
) {
    let mut loaded = [f32x16::splat(simd, 0.0); P];
    for offset in (0..P * size_of::<T>()).step_by(size_of::<Line>()) {
        CacheLevel::Second.prefetch(lines.as_ptr(), ahead.wrapping_add(offset));
    }
    for (loaded, line) in loaded.iter_mut().zip(lines) {
        *loaded = line.widen(simd);
    }
    for (row, sums) in sums.iter_mut().enumerate() {
        let factor = f32x16::splat(simd, factor(row));
        for (sum, loaded) in sums.iter_mut().zip(&loaded) {
            *sum = loaded.mul_add(factor, *sum);
        }
    }
}

/// Turns the first `len` scores into e^(score - max), and returns that maximum and their sum.
pub(crate) fn softmax(level: Level, scores: &mut [f32; SEGMENT], len: usize) -> (f32, f32) {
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
        (max, sum_lanes(sum))
    })
}
