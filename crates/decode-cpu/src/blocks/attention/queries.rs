//! A band's queries, as the words that keys are multiplied by.

use fearless_simd::Level;
use rayon::prelude::*;

use crate::CacheType;
use crate::activations::Line;
use crate::kernels::attention::{KEY_PEAK, is_integer, round_to_shorts, word_numbers};

/// Fewer queries than this take less time than another thread needs to take them over.
const QUERIES_PER_JOB: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Queries {
    /// By head of keys.
    heads: Vec<HeadQueries>,
}

/// The queries that read one head of keys, by row and then by their own head.
#[derive(Debug, Default)]
pub(super) struct HeadQueries {
    /// `[word / 16][query]`.
    pub(super) lines: Vec<Line>,
    /// What 1 stands for in each.
    pub(super) scales: Vec<f32>,
    /// One query, before and after it is rounded.
    vector: Vec<f32>,
    codes: Vec<i16>,
}

impl Queries {
    /// Takes `count` queries for each of `heads`. `fill` writes each, given those two indices, and leaves its padding
    /// alone.
    pub(super) fn write(
        &mut self,
        (level, stored): (Level, CacheType),
        (heads, count, dimensions): (usize, usize, usize),
        fill: impl Fn(usize, usize, &mut [f32]) + Sync,
    ) {
        self.heads.resize_with(self.heads.len().max(heads), HeadQueries::default);
        let heads = self.heads[..heads].par_iter_mut().enumerate().with_min_len(QUERIES_PER_JOB.div_ceil(count));
        heads.for_each(|(head, HeadQueries { lines, scales, vector, codes })| {
            lines.resize(dimensions / word_numbers(stored) / 16 * count, Line::default());
            scales.clear();
            vector.clear();
            vector.resize(dimensions, 0.0);
            codes.resize(dimensions, 0);
            for query in 0..count {
                fill(head, query, vector);
                let (scale, bytes): (_, &[u8]) = match is_integer(stored) {
                    true => (round_to_shorts(level, vector, KEY_PEAK, codes), bytemuck::cast_slice(codes)),
                    false => (1.0, bytemuck::cast_slice(vector)),
                };
                scales.push(scale);
                for (index, bytes) in bytes.chunks_exact(size_of::<Line>()).enumerate() {
                    lines[index * count + query] = bytemuck::pod_read_unaligned(bytes);
                }
            }
        });
    }

    pub(super) fn of(&self, head: usize) -> &HeadQueries {
        &self.heads[head]
    }
}
