//! From a tile's scores, which lie by place, to each query's weights, which lie by position.
//!
//! A softmax starts at its row's own first position, so that its bits do not depend on the tile's.

use std::ops::Range;

use super::cache::{Head, Side};
use super::plan::Tile;
use super::tiles::Source;
use crate::activations::{Floats, Line};
use crate::kept::PAGE_PLACES;
use crate::kernels::attention::{BLOCK, SEGMENT, Scaled, Share, softmax, softmax_to_codes};

/// What [`Source::integer_weights`] works in.
#[derive(Default)]
pub(super) struct Scratch {
    /// Those of the keys and of the values, as the places lie in the tile's panels.
    scales: [Vec<Line>; 2],
    /// The same for one row, by position, and the scores and the codes of its queries.
    row_scales: [Floats; 2],
    row_scores: Floats,
    row_codes: Floats,
}

impl Tile {
    /// Copies a row's items from where its places lie in the panels, by position and from the first that it sees. It
    /// returns how many there are.
    fn gather<T: Copy>(&self, row: usize, items: &[T], gathered: &mut [T]) -> usize {
        let (mut unseen, mut len) = (self.unseen[row], 0);
        for run in self.shared.scores.iter().chain(&self.own[row].scores) {
            let skipped = unseen.min(run.len());
            let items = &items[run.start + skipped..run.end];
            gathered[len..][..items.len()].copy_from_slice(items);
            (unseen, len) = (unseen - skipped, len + items.len());
        }
        len
    }

    /// Whether every row sees just the places of the panels, in order and in whole blocks, as most do in a long context.
    fn is_plain(&self, panel: usize) -> bool {
        let places = self.panels.len() * panel;
        matches!(&self.shared.scores[..], [only] if only.len() == places && places.is_multiple_of(BLOCK))
            && self.own.iter().all(|own| own.places.is_empty())
            && self.unseen.iter().all(|&unseen| unseen == 0)
    }
}

impl Source<'_> {
    pub(super) fn float_weights(
        &self,
        tile: &Tile,
        scores: &[u32],
        weights: &mut [[u32; SEGMENT]],
        shares: &mut [Share],
    ) {
        let scores = scores.chunks_exact(scores.len() / shares.len());
        for (query, ((weights, scores), share)) in weights.iter_mut().zip(scores).zip(shares).enumerate() {
            let row = query / self.heads.group();
            let (len, unseen) = (tile.gather(row, scores, weights), tile.unseen[row]);
            *share = softmax(self.level, bytemuck::cast_mut(weights), len);
            if unseen > 0 {
                weights.copy_within(..len, unseen);
                weights[..unseen].fill(0);
            }
        }
    }

    /// A place that only shares a word of values with one of the row's gets a weight too, which is zero.
    pub(super) fn integer_weights(
        &self,
        (head, tile): (&Head<'_>, &Tile),
        (scores, query_scales): (&mut [u32], &[f32]),
        (weights, shares): (&mut [[u32; SEGMENT]], &mut [Share]),
        Scratch { scales, row_scales, row_scores, row_codes }: &mut Scratch,
    ) {
        let (group, panel) = (self.heads.group(), self.cache.shelf.panel);
        let stride = tile.panels.len() * panel;
        for (side, scales) in [Side::Keys, Side::Values].into_iter().zip(&mut *scales) {
            scales.clear();
            for run in tile.panels.chunk_by(|&a, &b| a + panel == b && !b.is_multiple_of(PAGE_PLACES)) {
                scales.extend_from_slice(head.scales(side, run[0], run.len() * panel));
            }
        }
        let (key_scales, value_scales) = (bytemuck::cast_slice(&scales[0]), bytemuck::cast_slice(&scales[1]));
        if tile.is_plain(panel) {
            let scaled = Scaled { query_scales, key_scales, value_scales };
            return softmax_to_codes(self.level, (scores, scaled), weights, shares);
        }

        let (no_score, no_key, no_value) = Scaled::PADDING;
        for row in 0..tile.rows.len() {
            let queries = row * group..(row + 1) * group;
            let [row_keys, row_values] = row_scales.each_mut().map(|scales| scales.reset(SEGMENT));
            let len = tile.gather(row, key_scales, row_keys);
            tile.gather(row, value_scales, row_values);
            let padded = len.next_multiple_of(BLOCK);
            row_keys[len..padded].fill(no_key);
            row_values[len..padded].fill(no_value);
            let row_scores = row_scores.reset_words(group * padded);
            for (query, gathered) in queries.clone().zip(row_scores.chunks_exact_mut(padded)) {
                tile.gather(row, &scores[query * stride..], gathered);
                gathered[len..].fill(no_score);
            }

            let (key_scales, value_scales) = (&row_keys[..padded], &row_values[..padded]);
            let scaled = Scaled { query_scales: &query_scales[queries.clone()], key_scales, value_scales };
            let codes = row_codes.reset_words(group * SEGMENT).as_chunks_mut().0;
            softmax_to_codes(self.level, (row_scores, scaled), codes, &mut shares[queries.clone()]);
            for (codes, weights) in codes.iter().zip(&mut weights[queries]) {
                let runs = tile.shared.places.iter().chain(&tile.own[row].places);
                self.spread(bytemuck::cast_slice(codes), runs, tile.unseen[row], bytemuck::cast_slice_mut(weights));
            }
        }
    }

    /// Lays `codes` out along the words of values that `runs` lie in, after `unseen` places that get none.
    fn spread<'a>(
        &self,
        mut codes: &[i16],
        runs: impl Iterator<Item = &'a Range<usize>>,
        mut unseen: usize,
        weights: &mut [i16],
    ) {
        weights.fill(0);
        let mut start = 0;
        for run in runs {
            let (words, skipped) = (self.cache.whole_words(run), unseen.min(run.len()));
            let (own, later) = codes.split_at(run.len() - skipped);
            weights[start + run.start - words.start + skipped..][..own.len()].copy_from_slice(own);
            (codes, unseen, start) = (later, unseen - skipped, start + words.len());
        }
    }
}
