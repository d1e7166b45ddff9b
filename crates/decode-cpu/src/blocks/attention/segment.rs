//! Attention of one head over one tile.

use std::cell::RefCell;

use super::cache::{Head, Side};
use super::plan::Tile;
use super::tiles::{Partial, Source};
use super::weights;
use crate::activations::Floats;
use crate::kept::PAGE_PLACES;
use crate::kernels::attention::{SEGMENT, Share, Span, is_integer, prefetch, score_panels, weigh_values, word_numbers};

/// Bytes between what is being read and what is being asked for, so that it arrives from memory in time. Like the
/// other distances, it is timed by `cpu_calls` in the benchmarks, here at a depth of some thousands.
const LOOK_AHEAD: usize = 16 << 10;

#[derive(Default)]
struct Scratch {
    /// By query, then as the places lie in the tile's panels.
    scores: Floats,
    /// By query, then position.
    weights: Floats,
    integers: weights::Scratch,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

impl Source<'_> {
    /// `next` is the head and the tile that this thread will likely take next.
    pub(super) fn attend_to_tile(&self, (head, tile): (usize, &Tile), next: (usize, &Tile), partial: &mut Partial) {
        let (queries, head, group) = (self.queries.of(head), self.cache.head(head), self.heads.group());
        let (kind, some) = ((self.level, self.cache.stored), tile.rows.start * group..tile.rows.end * group);
        for places in by_page(&tile.panels, |&place| place) {
            prefetch(head.beside_numbers(Side::Keys, places[0]));
            prefetch(head.beside_numbers(Side::Values, places[0]));
        }
        let spans = self.spans((&head, tile), (&self.cache.head(next.0), next.1));
        let (keys, values) = spans.split_at(tile.panels.len());
        partial.shares.resize(some.len(), Share::default());
        SCRATCH.with_borrow_mut(|scratch| {
            let scores = scratch.scores.reset_words(some.len() * tile.panels.len() * self.cache.shelf.panel);
            score_panels(kind, keys, (&queries.lines, queries.scales.len()), some.clone(), scores);
            let weights = scratch.weights.reset_words(some.len() * SEGMENT).as_chunks_mut().0;
            if is_integer(self.cache.stored) {
                let scores = (scores, &queries.scales[some]);
                self.integer_weights((&head, tile), scores, (weights, &mut partial.shares), &mut scratch.integers);
            } else {
                self.float_weights(tile, scores, weights, &mut partial.shares);
            }
            self.weigh((&head, tile), values, weights, &mut partial.values);
        });
    }

    /// The tile's keys, and then its shared values by page, part and run. Each asks for a later one, or for the keys of
    /// the next tile.
    fn spans<'a>(&self, (head, tile): (&Head<'a>, &Tile), (next_head, next): (&Head<'a>, &Tile)) -> Vec<Span<'a>> {
        let parts = self.cache.shelf.dimensions / self.cache.shelf.panel;
        let len = tile.panels.len() + parts * tile.shared.places.len();
        let mut spans = Vec::with_capacity(len + next.panels.len());
        spans.extend(tile.panels.iter().map(|&place| head.keys(place)));
        for runs in by_page(&tile.shared.places, |run| run.start) {
            for part in 0..parts {
                spans.extend(runs.iter().map(|run| head.values(run, part)));
            }
        }
        let next_panels = next.panels.iter().take(LOOK_AHEAD.div_ceil(spans[0].bytes.len()));
        spans.extend(next_panels.map(|&place| next_head.keys(place)));
        look_ahead(&mut spans);
        spans.truncate(len);
        spans
    }

    fn weigh(
        &self,
        (head, tile): (&Head<'_>, &Tile),
        mut shared: &[Span<'_>],
        weights: &[[u32; SEGMENT]],
        output: &mut Floats,
    ) {
        let (stride, panel) = (self.cache.shelf.dimensions, self.cache.shelf.panel);
        let (kind, group) = ((self.level, self.cache.stored), self.heads.group());
        let output = output.reset_words(weights.len() * stride);
        output.fill(0);
        let mut word = 0;
        for runs in by_page(&tile.shared.places, |run| run.start) {
            for column in (0..stride).step_by(panel) {
                weigh_values(kind, &shared[..runs.len()], (weights, word), (&mut output[column..], stride));
                shared = &shared[runs.len()..];
            }
            word += runs.iter().map(|run| self.cache.whole_words(run).len()).sum::<usize>() / word_numbers(kind.1);
        }

        let mut spans = Vec::new();
        let rows = tile.own.iter().zip(weights.chunks_exact(group)).zip(output.chunks_exact_mut(group * stride));
        for ((own, weights), output) in rows.filter(|((own, _), _)| !own.places.is_empty()) {
            for part in 0..stride / panel {
                spans.clear();
                spans.extend(own.places.iter().map(|run| head.values(run, part)));
                weigh_values(kind, &spans, (weights, word), (&mut output[part * panel..], stride));
            }
        }
    }
}

/// Groups neighbouring `items` that lie in one page.
fn by_page<T>(items: &[T], place: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    items.chunk_by(move |a, b| place(a) / PAGE_PLACES == place(b) / PAGE_PLACES)
}

/// Has each span ask for the bytes that are read [`LOOK_AHEAD`] after its own, if there are any.
fn look_ahead(spans: &mut [Span<'_>]) {
    let (mut later, mut offset) = (0, LOOK_AHEAD);
    for index in 0..spans.len() {
        while let Some(span) = spans.get(later).filter(|span| offset >= span.bytes.len()) {
            (later, offset) = (later + 1, offset - span.bytes.len());
        }
        let Some(target) = spans.get(later).map(|span| span.bytes.as_ptr().addr() + offset) else { return };
        spans[index].ahead = target.wrapping_sub(spans[index].bytes.as_ptr().addr());
        offset += spans[index].bytes.len();
    }
}
