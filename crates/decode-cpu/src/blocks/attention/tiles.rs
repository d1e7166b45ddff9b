//! Attention of each row over its own path through the cache.
//!
//! A path is cut into segments at fixed positions. Each segment is attended to alone, in the order of its positions,
//! and the segments are then merged in order. Neither step depends on where the places lie or on which other rows share
//! the work, so a row's bits do not either.

use fearless_simd::Level;
use rayon::prelude::*;

use super::cache::Cache;
use super::plan::Tile;
use crate::activations::Floats;
use crate::kernels::LEAST_EXPONENT;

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
    /// The maximum, and the sum of the weights.
    pub(super) scales: Vec<(f32, f32)>,
}

/// What a band attends to in one block.
pub(super) struct Source<'a> {
    pub(super) level: Level,
    pub(super) heads: Heads,
    pub(super) cache: &'a Cache<'a>,
    pub(super) tiles: &'a [Tile],
}

impl Source<'_> {
    /// Replaces each row of scaled queries (`[row][head][dimension]`) with what it attends to.
    pub(super) fn attend(&self, sinks: Option<&[f32]>, partials: &mut Vec<Partial>, queries: &mut [f32]) {
        let (tiles, count) = (self.tiles, self.tiles.len() * self.heads.keys);
        partials.resize_with(partials.len().max(count), Partial::default);
        // They are by head of keys, then tile.
        partials[..count].par_iter_mut().enumerate().with_max_len(1).for_each(|(index, partial)| {
            let (head, tile) = (index / tiles.len(), index % tiles.len());
            self.attend_to_tile(queries, head, (&tiles[tile], tiles.get(tile + 1)), partial);
        });
        let rows = queries.par_chunks_mut(self.heads.queries * self.heads.size).enumerate().with_min_len(2);
        rows.for_each(|(row, output)| self.merge(partials, sinks, row, output));
    }

    fn merge(&self, partials: &[Partial], sinks: Option<&[f32]>, row: usize, output: &mut [f32]) {
        let (group, stride) = (self.heads.group(), self.cache.shelf.dimensions);
        let tiles: Vec<_> = self.tiles.iter().enumerate().filter(|(_, tile)| tile.rows.contains(&row)).collect();
        for (head, output) in output.chunks_exact_mut(self.heads.size).enumerate() {
            let partials = &partials[head / group * self.tiles.len()..];
            let parts = tiles.iter().map(|&(index, tile)| {
                let (partial, query) = (&partials[index], (row - tile.rows.start) * group + head % group);
                (partial.scales[query], &partial.values.values()[query * stride..])
            });
            // A sink is a segment with one score and no value.
            let parts = parts.chain(sinks.map(|sinks| ((sinks[head], 1.0), &[][..])));
            let max = parts.clone().map(|((max, _), _)| max).fold(f32::NEG_INFINITY, f32::max);
            let mut total = 0.0;
            output.fill(0.0);
            for ((own_max, sum), values) in parts {
                let factor = (own_max - max).max(LEAST_EXPONENT).exp();
                total += factor * sum;
                for (output, value) in output.iter_mut().zip(values) {
                    *output += factor * value;
                }
            }
            let scale = total.recip();
            for output in output {
                *output *= scale;
            }
        }
    }
}
