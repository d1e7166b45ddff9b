//! Attention of each row over its own path through the cache.
//!
//! A path is cut into segments at fixed positions. Each segment is attended to alone, in the order of its positions,
//! and the segments are then merged in order. Neither step depends on where the slots lie or on which other rows share
//! the work, so a row's bits do not either.

mod plan;
mod segment;

use decode_core::NodeTable;
use fearless_simd::Level;
use plan::Tile;
use rayon::prelude::*;

use crate::activations::Floats;
use crate::cache::Cache;
use crate::kernels::LEAST_EXPONENT;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Heads {
    pub(crate) queries: usize,
    pub(crate) keys: usize,
    pub(crate) size: usize,
}

impl Heads {
    /// The query heads that share one head of keys.
    fn group(self) -> usize {
        self.queries / self.keys
    }
}

#[derive(Debug)]
pub(crate) struct Attention {
    level: Level,
    heads: Heads,
    tiles: Vec<Tile>,
    /// By head of keys, then tile.
    partials: Vec<Partial>,
}

/// One head's result for one tile, by query.
#[derive(Debug, Default)]
struct Partial {
    /// The values, weighted by e^(score - max).
    values: Floats,
    /// The maximum, and the sum of the weights.
    scales: Vec<(f32, f32)>,
}

impl Attention {
    pub(crate) fn new(level: Level, heads: Heads) -> Self {
        Self { level, heads, tiles: Vec::new(), partials: Vec::new() }
    }

    /// Prepares for a pass over the nodes in `slots`.
    pub(crate) fn plan(&mut self, table: &NodeTable, slots: &[usize], cache: &Cache) {
        self.tiles = plan::tiles(table, slots, self.heads.group(), cache.panel());
        self.partials.resize_with(self.tiles.len() * self.heads.keys, Partial::default);
    }

    /// Replaces each row of scaled queries (`[row][head][dimension]`) with what it attends to in `layer`.
    pub(crate) fn run(&mut self, cache: &Cache, layer: usize, queries: &mut [f32]) {
        let Self { level, heads, ref tiles, .. } = *self;
        let source = segment::Source { level, heads, cache, queries };
        self.partials.par_iter_mut().enumerate().with_max_len(1).for_each(|(index, partial)| {
            let (head, tile) = (index / tiles.len(), index % tiles.len());
            source.attend(layer, head, &tiles[tile], tiles.get(tile + 1), partial);
        });
        let rows = queries.par_chunks_mut(heads.queries * heads.size).enumerate().with_min_len(2);
        rows.for_each(|(row, output)| self.merge(row, cache.dimensions(), output));
    }

    fn merge(&self, row: usize, stride: usize, output: &mut [f32]) {
        let group = self.heads.group();
        let tiles: Vec<_> = self.tiles.iter().enumerate().filter(|(_, tile)| tile.rows.contains(&row)).collect();
        for (head, output) in output.chunks_exact_mut(self.heads.size).enumerate() {
            let partials = &self.partials[head / group * self.tiles.len()..];
            let parts = tiles.iter().map(|&(index, tile)| {
                let (partial, query) = (&partials[index], (row - tile.rows.start) * group + head % group);
                (partial.scales[query], &partial.values.values()[query * stride..])
            });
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
