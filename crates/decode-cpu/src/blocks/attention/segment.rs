//! Attention of one head over one tile.

use std::cell::RefCell;
use std::iter::repeat;

use super::plan::{Run, Tile};
use super::tiles::{Partial, Source};
use crate::activations::{Activations, Floats};
use crate::kernels::{self, SEGMENT, Span};

/// Places between the values being read and those being asked for, so that they arrive from memory in time. Like the
/// other distances, it is timed by `cpu_calls` in the benchmarks, here at a depth of some thousands.
const LOOK_AHEAD: usize = 14;

#[derive(Default)]
struct Scratch {
    queries: Activations,
    /// By query, then as the places lie in the tile's panels.
    scores: Floats,
    /// By query, then position.
    weights: Floats,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

impl Source<'_> {
    /// `next` is the tile that this thread will likely take next.
    pub(super) fn attend_to_tile(
        &self,
        queries: &[f32],
        head: usize,
        (tile, next): (&Tile, Option<&Tile>),
        partial: &mut Partial,
    ) {
        SCRATCH.with_borrow_mut(|scratch| {
            self.gather_queries(queries, head, tile, &mut scratch.queries);
            self.score(head, tile, scratch);
            self.softmax(tile, scratch, &mut partial.scales);
            let weights = &scratch.weights.values().as_chunks().0[..partial.scales.len()];
            self.weigh(head, tile, next, weights, &mut partial.values);
        });
    }

    fn gather_queries(&self, all: &[f32], head: usize, tile: &Tile, queries: &mut Activations) {
        let (group, size) = (self.heads.group(), self.heads.size);
        queries.reshape(tile.rows.len() * group, self.cache.shelf.dimensions);
        for query in 0..queries.rows() {
            let index = (tile.rows.start + query / group) * self.heads.queries + head * group + query % group;
            queries.write_row(query, &all[index * size..][..size]);
        }
    }

    fn score(&self, head: usize, tile: &Tile, Scratch { queries, scores, .. }: &mut Scratch) {
        let stride = tile.panels.len() * self.cache.shelf.panel;
        let scores = scores.reset(queries.rows() * stride);
        for (index, &place) in tile.panels.iter().enumerate() {
            let next = match tile.panels.get(index + 1) {
                Some(&place) => self.cache.keys(head, place),
                None => self.cache.values(head, tile.shared[0].place, 0, 0),
            };
            let (keys, scores) =
                (span(self.cache.keys(head, place), next), &mut scores[index * self.cache.shelf.panel..]);
            kernels::score_panel(
                (self.level, self.cache.stored),
                keys,
                queries.lines(),
                queries.rows(),
                scores,
                stride,
            );
        }
    }

    fn softmax(&self, tile: &Tile, Scratch { queries, scores, weights }: &mut Scratch, scales: &mut Vec<(f32, f32)>) {
        let weights = weights.reset(queries.rows() * SEGMENT).as_chunks_mut().0;
        scales.clear();
        let scores = scores.values().chunks_exact(tile.panels.len() * self.cache.shelf.panel);
        for (query, (weights, scores)) in weights.iter_mut().zip(scores).enumerate() {
            let (row, mut len) = (query / self.heads.group(), 0);
            for runs in [&tile.shared, &tile.own[row]] {
                for joined in runs.chunk_by(|a, b| a.scores + a.len == b.scores) {
                    let last = joined[joined.len() - 1];
                    let scores = &scores[joined[0].scores..last.scores + last.len];
                    weights[len..][..scores.len()].copy_from_slice(scores);
                    len += scores.len();
                }
            }
            // The softmax starts at the row's own first position, so that its bits do not depend on the tile's.
            let unseen = tile.unseen[row];
            if unseen > 0 {
                weights.copy_within(unseen..len, 0);
            }
            scales.push(kernels::softmax(self.level, weights, len - unseen));
            if unseen > 0 {
                weights.copy_within(..len - unseen, unseen);
                weights[..unseen].fill(0.0);
            }
        }
    }

    fn weigh(&self, head: usize, tile: &Tile, next: Option<&Tile>, weights: &[[f32; SEGMENT]], output: &mut Floats) {
        let (group, stride, panel) = (self.heads.group(), self.cache.shelf.dimensions, self.cache.shelf.panel);
        let output = output.reset(weights.len() * stride);
        output.fill(0.0);
        let shared_len = tile.shared.iter().map(|run| run.len).sum();
        let mut spans = Vec::with_capacity(tile.shared.len());
        for part in 0..stride / panel {
            let values = |run: &Run, part| self.cache.values(head, run.place, run.len, part);
            let after = match (part + 1) * panel < stride {
                true => values(&tile.shared[0], part + 1),
                false => self.cache.keys(head, next.unwrap_or(tile).panels[0]),
            };
            let own = tile.own.iter().enumerate().map(|(row, runs)| (runs, row * group..(row + 1) * group, shared_len));
            for (runs, queries, position) in [(&tile.shared, 0..weights.len(), 0)].into_iter().chain(own) {
                let lines = runs.iter().map(|run| values(run, part));
                spans.clear();
                // Sequences that grow side by side have runs of one place, and the next of those is too near.
                let places: usize = runs.iter().map(|run| run.len).sum();
                let later = lines.clone().skip((LOOK_AHEAD * runs.len()).div_ceil(places.max(1))).chain(repeat(after));
                spans.extend(lines.zip(later).map(|(lines, later)| span(lines, later)));
                if !spans.is_empty() {
                    let output = (&mut output[part * panel..], stride);
                    kernels::weigh_values(
                        (self.level, self.cache.stored),
                        &spans,
                        weights,
                        (queries, position),
                        output,
                    );
                }
            }
        }
    }
}

fn span<'a>(bytes: &'a [u8], next: &[u8]) -> Span<'a> {
    Span { bytes, ahead: next.as_ptr().addr().wrapping_sub(bytes.as_ptr().addr()) }
}
