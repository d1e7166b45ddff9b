//! Attention of each row over its own path through the cache.
//!
//! A path is cut into segments at fixed positions. Each segment is attended to alone, in the order of its positions,
//! and the segments are then merged in order. Neither step depends on where the places lie or on which other rows share
//! the work, so a row's bits do not either.

use fearless_simd::Level;
use rayon::prelude::*;

use super::cache::Cache;
use super::plan::Tile;
use super::queries::Queries;
use crate::activations::Floats;
use crate::kernels::attention::{Share, merge};

/// Heads are taken a few at a time, with about this many bytes of partial results for each thread. Those are then still
/// in the processor's caches when they are merged, and a long context does not multiply their memory by the heads.
const WAVE_BYTES: usize = 512 << 10;
/// Merging fewer segments than this, over all queries, takes less time than another thread needs to take them over.
const SEGMENTS_PER_JOB: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Heads {
    pub(super) queries: usize,
    pub(super) keys: usize,
    pub(super) size: usize,
}

impl Heads {
    /// The query heads that share one head of keys.
    pub(super) fn group(self) -> usize {
        self.queries / self.keys
    }
}

/// One head's result for one tile, by query.
#[derive(Debug, Default)]
pub(super) struct Partial {
    /// The values, weighted by e^(score - max).
    pub(super) values: Floats,
    pub(super) shares: Vec<Share>,
}

/// What a band attends to in one block.
pub(super) struct Source<'a> {
    pub(super) level: Level,
    pub(super) heads: Heads,
    pub(super) queries: &'a Queries,
    pub(super) cache: Cache<'a>,
    pub(super) tiles: &'a [Tile],
}

impl Source<'_> {
    /// Writes what each query attends to, as `[row][head][dimension]`.
    pub(super) fn attend(&self, sinks: Option<&[f32]>, partials: &mut Vec<Partial>, output: &mut [f32]) {
        let (tiles, Heads { keys, size, .. }, group) = (self.tiles, self.heads, self.heads.group());
        let segments = tiles.iter().map(|tile| tile.rows.len() * group).sum::<usize>().max(1);
        let head_bytes = segments * self.cache.shelf.dimensions * size_of::<f32>();
        let wave = (WAVE_BYTES * rayon::current_num_threads() / head_bytes).clamp(1, keys);
        partials.resize_with(partials.len().max(wave * tiles.len()), Partial::default);
        for first in (0..keys).step_by(wave) {
            // The partials are by head of keys, then tile.
            let heads = wave.min(keys - first);
            let partials = &mut partials[..heads * tiles.len()];
            let task = |index: usize| ((first + index / tiles.len()).min(keys - 1), &tiles[index % tiles.len()]);
            partials.par_iter_mut().enumerate().with_max_len(1).for_each(|(index, partial)| {
                self.attend_to_tile(task(index), task(index + 1), partial);
            });

            let rows = output.chunks_exact_mut(keys * group * size);
            let groups: Vec<_> =
                rows.flat_map(|row| row.chunks_exact_mut(group * size).skip(first).take(heads)).collect();
            let least = (SEGMENTS_PER_JOB * groups.len()).div_ceil(heads * segments);
            let groups = groups.into_par_iter().enumerate().with_min_len(least);
            groups.for_each_init(Merger::default, |merger, (index, output)| {
                let (row, head) = (index / heads, index % heads);
                let sinks = sinks.map(|sinks| &sinks[(first + head) * group..]);
                merger.run(self, (&partials[head * tiles.len()..], sinks), row, output);
            });
        }
    }
}

/// What the merging of segments works in.
#[derive(Default)]
struct Merger<'a> {
    /// Those with the row in them, and where its first query is in each.
    partials: Vec<(&'a Partial, usize)>,
    segments: Vec<(Share, &'a [u32])>,
    factors: Vec<f32>,
}

impl<'a> Merger<'a> {
    /// Merges the segments of the queries of one `row` that share a head of keys, from that head's `partials`.
    fn run(
        &mut self,
        source: &Source<'_>,
        (partials, sinks): (&'a [Partial], Option<&[f32]>),
        row: usize,
        output: &mut [f32],
    ) {
        let (group, stride) = (source.heads.group(), source.cache.shelf.dimensions);
        let with_row = source.tiles.iter().zip(partials).filter(|(tile, _)| tile.rows.contains(&row));
        self.partials.clear();
        self.partials.extend(with_row.map(|(tile, partial)| (partial, (row - tile.rows.start) * group)));
        for (head, output) in output.chunks_exact_mut(source.heads.size).enumerate() {
            self.segments.clear();
            self.segments.extend(self.partials.iter().map(|&(partial, first)| {
                (partial.shares[first + head], &partial.values.words()[(first + head) * stride..])
            }));
            let segments = (&self.segments[..], sinks.map(|sinks| sinks[head]));
            merge((source.level, source.cache.stored), segments, &mut self.factors, output);
        }
    }
}
