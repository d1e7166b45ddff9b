//! Where one block's keys and values lie in the pages of a pool.

use std::ops::Range;

use crate::CacheType;
use crate::activations::Line;
use crate::kept::{PAGE_PLACES, Pool, Room};
use crate::kernels::attention::{BLOCK, Span, number_bytes, word_numbers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Keys,
    Values,
}

/// A block's share of each page. For each head it has a [`Sheet`] of keys, and then one of values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shelf {
    /// What earlier blocks have taken.
    before: Room,
    pub(super) panel: usize,
    /// The head size, rounded up to whole blocks. The padding is zero.
    pub(super) dimensions: usize,
}

/// Where one head's keys or values lie in a page, in bytes.
///
/// | | Keys | Values |
/// |---|---|---|
/// | `numbers` | `[place / panel][dimension][place % panel]` | `[dimension / panel][place][dimension % panel]` |
/// | `scales`, of integers | `[place]` | `[place]` |
/// | `multipliers`, of bytes | `[place / panel][block][place % panel]` | `[block][place]` |
///
/// Integers come in pairs along the middle axis, and the two of a pair lie side by side.
pub(super) struct Sheet {
    pub(super) numbers: Range<usize>,
    pub(super) scales: Range<usize>,
    pub(super) multipliers: Range<usize>,
}

impl Shelf {
    /// Takes the room after what each node of a pool has `taken`, and counts it.
    pub(super) fn reserve(taken: &mut Room, heads: usize, head_dim: usize, panel: usize) -> Self {
        let shelf = Self { before: *taken, panel, dimensions: head_dim.next_multiple_of(BLOCK) };
        *taken = shelf.after(2 * heads);
        shelf
    }

    fn after(self, vectors: usize) -> Room {
        Room { vectors: self.before.vectors + vectors, numbers: self.before.numbers + vectors * self.dimensions }
    }

    pub(super) fn sheet(self, stored: CacheType, side: Side, head: usize) -> Sheet {
        let index = 2 * head + side as usize;
        let (start, end) =
            (PAGE_PLACES * self.after(index).bytes(stored), PAGE_PLACES * self.after(index + 1).bytes(stored));
        let scales = start + PAGE_PLACES * self.dimensions * number_bytes(stored);
        let multipliers = end.min(scales + PAGE_PLACES * size_of::<f32>());
        Sheet { numbers: start..scales, scales: scales..multipliers, multipliers: multipliers..end }
    }
}

/// One block's keys and values.
#[derive(Clone, Copy)]
pub(super) struct Cache<'a> {
    pub(super) pool: &'a Pool,
    pub(super) shelf: Shelf,
    pub(super) stored: CacheType,
}

/// Those of one head.
pub(super) struct Head<'a> {
    cache: Cache<'a>,
    sheets: [Sheet; 2],
}

impl<'a> Cache<'a> {
    pub(super) fn head(self, head: usize) -> Head<'a> {
        let sheet = |side| self.shelf.sheet(self.stored, side, head);
        Head { cache: self, sheets: [sheet(Side::Keys), sheet(Side::Values)] }
    }

    /// `places`, widened to whole words of values.
    pub(super) fn whole_words(self, places: &Range<usize>) -> Range<usize> {
        let odd = word_numbers(self.stored) - 1;
        places.start & !odd..(places.end + odd) & !odd
    }
}

impl<'a> Head<'a> {
    /// The panel of keys that starts at `place`.
    #[inline(always)]
    pub(super) fn keys(&self, place: usize) -> Span<'a> {
        let Shelf { panel, dimensions, .. } = self.cache.shelf;
        let (start, len) = (place % PAGE_PLACES * dimensions, panel * dimensions);
        self.span(Side::Keys, place, (start, len), (start / BLOCK, len / BLOCK))
    }

    /// One panel of columns of the values of `places`, and of any others that share their words.
    #[inline(always)]
    pub(super) fn values(&self, places: &Range<usize>, part: usize) -> Span<'a> {
        let (places, panel) = (self.cache.whole_words(places), self.cache.shelf.panel);
        let (first, len) = (places.start % PAGE_PLACES, places.len());
        let numbers = ((part * PAGE_PLACES + first) * panel, len * panel);
        self.span(Side::Values, places.start, numbers, (part * panel / BLOCK * PAGE_PLACES + first, len))
    }

    /// The scales of `count` places from `place` on, which are whole panels of one page.
    pub(super) fn scales(&self, side: Side, place: usize, count: usize) -> &'a [Line] {
        let all = bytemuck::cast_slice(&self.page(place)[self.sheet(side).scales.clone()]);
        &all[place % PAGE_PLACES / 16..][..count / 16]
    }

    /// All the scales and multipliers in the page that holds `place`.
    pub(super) fn beside_numbers(&self, side: Side, place: usize) -> &'a [u8] {
        &self.page(place)[self.sheet(side).scales.start..self.sheet(side).multipliers.end]
    }

    fn sheet(&self, side: Side) -> &Sheet {
        &self.sheets[side as usize]
    }

    fn page(&self, place: usize) -> &'a [u8] {
        self.cache.pool.page(place / PAGE_PLACES)
    }

    /// `numbers` and `multipliers` are each a first one and a count.
    #[inline(always)]
    fn span(&self, side: Side, place: usize, numbers: (usize, usize), multipliers: (usize, usize)) -> Span<'a> {
        let (page, sheet, size) = (self.page(place), self.sheet(side), number_bytes(self.cache.stored));
        let bytes = &page[sheet.numbers.start + numbers.0 * size..][..numbers.1 * size];
        if sheet.multipliers.is_empty() {
            return Span { bytes, ..Span::default() };
        }
        let all = bytemuck::cast_slice(&page[sheet.multipliers.clone()]);
        Span { bytes, multipliers: &all[multipliers.0..][..multipliers.1], ahead: 0 }
    }
}
