//! Queries times keys, and weights times values.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u16x16, u32x16};

use super::SEGMENT;
use super::stored::{Stored, with_stored};
use crate::CacheType;
use crate::activations::Line;
use crate::kernels::prefetch::CacheLevel;
use crate::kernels::{for_each_height, not_unrolled};

/// Part of the cache that a kernel reads.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span<'a> {
    pub(crate) bytes: &'a [u8],
    /// With 8-bit codes, what widens them: `[block][place]` for keys, and `[place]` for values.
    pub(crate) multipliers: &'a [u16],
    /// How many bytes past each line the kernel should ask for what it will read later.
    pub(crate) ahead: usize,
}

/// The most queries whose sums for one panel fit in registers. On AVX2 a sixth spills.
const fn max_rows<S: Simd>() -> usize {
    match S::f32s::LEN {
        16 => 8,
        8 => 5,
        _ if cfg!(target_arch = "aarch64") => 5,
        _ => 2,
    }
}

/// Runs `$body` for tiles of `$rows`, with `$first` a tile's first row, `$R` its height and `$P` the vectors in a panel.
macro_rules! for_each_tile {
    ($simd:ident: $S:ty, $rows:expr, |$first:ident, $R:ident, $P:ident| $body:expr) => {
        for_each_height!($rows, max_rows::<$S>(), |$first, $R| {
            if const { <$S as Simd>::f32s::LEN == 16 } {
                const $P: usize = 2;
                $simd.vectorize(
                    #[inline(always)]
                    || $body,
                )
            } else {
                const $P: usize = 1;
                $simd.vectorize(
                    #[inline(always)]
                    || $body,
                )
            }
        })
    };
}

/// Scores some of `count` queries (`[word / 16][query]`) against `panels` of keys (`[word][place]`). `scores` is
/// `[query][panel][place]`.
pub(crate) fn score_panels(
    (level, stored): (Level, CacheType),
    panels: &[Span<'_>],
    (queries, count): (&[Line], usize),
    some: Range<usize>,
    scores: &mut [u32],
) {
    #[inline(always)]
    fn tiles<S: Simd, T: Stored>(
        simd: S,
        panels: &[Span<'_>],
        (queries, count): (&[Line], usize),
        some: Range<usize>,
        scores: &mut [[u32; 16]],
    ) {
        let (queries, stride): (&[[u32; 16]], _) = (bytemuck::cast_slice(queries), scores.len() / some.len());
        for_each_tile!(simd: S, some.clone(), |first, R, P| {
            let scores = &mut scores[(first - some.start) * stride..][..R * stride];
            for (panel, keys) in panels.iter().enumerate() {
                let mut sums = [[u32x16::splat(simd, 0); P]; R];
                let lines: &[T] = bytemuck::cast_slice(keys.bytes);
                for block in 0..lines.len() / (16 * P) {
                    let queries = &queries[block * count + first..][..R];
                    let multipliers = key_multipliers::<S, T, P>(simd, keys.multipliers, block);
                    let lines = &lines[block * 16 * P..][..not_unrolled(16) * P];
                    for (word, lines) in lines.chunks_exact(P).enumerate() {
                        step(simd, &mut sums, (lines, &multipliers), keys.ahead, |row| queries[row][word % 16]);
                    }
                }
                for (row, sums) in sums.iter().enumerate() {
                    for (sum, scores) in sums.iter().zip(&mut scores[row * stride + panel * P..][..P]) {
                        sum.store_array(scores);
                    }
                }
            }
        });
    }
    let scores = scores.as_chunks_mut().0;
    dispatch!(level, simd => with_stored!(stored, T => tiles::<_, T>(simd, panels, (queries, count), some, scores)));
}

/// Each place's multiplier for one block, in both halves of its word.
#[inline(always)]
fn key_multipliers<S: Simd, T: Stored, const P: usize>(simd: S, all: &[u16], block: usize) -> [u32x16<S>; P] {
    let mut multipliers = [u32x16::splat(simd, 0); P];
    if T::HAS_MULTIPLIERS {
        for (words, stored) in multipliers.iter_mut().zip(&all.as_chunks().0[block * P..][..P]) {
            let (low, high) = u16x16::load_array_ref(simd, stored).widen();
            *words = low.combine(high) | (low.combine(high) << 16);
        }
    }
    multipliers
}

/// Adds to `output` (`[query][stride]`) one panel of columns of the values in `spans` (`[word][column]`). Each query
/// weighs them by its `weights` from the word numbered `start` on.
pub(crate) fn weigh_values(
    (level, stored): (Level, CacheType),
    spans: &[Span<'_>],
    (weights, start): (&[[u32; SEGMENT]], usize),
    (output, stride): (&mut [u32], usize),
) {
    #[inline(always)]
    fn tiles<S: Simd, T: Stored>(
        simd: S,
        spans: &[Span<'_>],
        (weights, start): (&[[u32; SEGMENT]], usize),
        (output, stride): (&mut [u32], usize),
    ) {
        for_each_tile!(simd: S, 0..weights.len(), |first, R, P| {
            let mut sums = [[u32x16::splat(simd, 0); P]; R];
            for (row, sums) in sums.iter_mut().enumerate() {
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = u32x16::from_slice(simd, &output[(first + row) * stride + 16 * vector..][..16]);
                }
            }
            let (weights, mut word) = (&weights[first..][..R], start);
            for span in spans {
                let pairs = span.multipliers.as_chunks::<2>().0;
                for (index, lines) in bytemuck::cast_slice::<u8, T>(span.bytes).chunks_exact(P).enumerate() {
                    let pair = if T::HAS_MULTIPLIERS { bytemuck::cast(pairs[index]) } else { 0 };
                    let multipliers = [u32x16::splat(simd, pair); P];
                    step(simd, &mut sums, (lines, &multipliers), span.ahead, |row| weights[row][word % SEGMENT]);
                    word += 1;
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                for (vector, sum) in sums.iter().enumerate() {
                    sum.store_slice(&mut output[(first + row) * stride + 16 * vector..][..16]);
                }
            }
        });
    }
    dispatch!(level, simd => with_stored!(stored, T => tiles::<_, T>(simd, spans, (weights, start), (output, stride))));
}

/// Adds `factor(row)` times `lines` to each row of sums.
#[inline(always)]
fn step<S: Simd, T: Stored, const R: usize, const P: usize>(
    simd: S,
    sums: &mut [[u32x16<S>; P]; R],
    (lines, multipliers): (&[T], &[u32x16<S>; P]),
    ahead: usize,
    factor: impl Fn(usize) -> u32,
) {
    let mut loaded = [u32x16::splat(simd, 0); P];
    for offset in (0..P * size_of::<T>()).step_by(size_of::<Line>()) {
        CacheLevel::Second.prefetch(lines.as_ptr(), ahead.wrapping_add(offset));
    }
    for ((loaded, line), &multipliers) in loaded.iter_mut().zip(lines).zip(multipliers) {
        *loaded = line.widen(simd, multipliers);
    }
    for (row, sums) in sums.iter_mut().enumerate() {
        let factor = u32x16::splat(simd, factor(row));
        for (sum, &loaded) in sums.iter_mut().zip(&loaded) {
            *sum = T::multiply_add(loaded, factor, *sum);
        }
    }
}

/// Asks for a few lines that no product streams through.
pub(crate) fn prefetch(bytes: &[u8]) {
    for offset in (0..bytes.len()).step_by(size_of::<Line>()) {
        CacheLevel::Second.prefetch(bytes.as_ptr(), offset);
    }
}
