//! Which places each row attends to, worked out once for all the blocks that see alike.

use std::ops::Range;

use decode_core::NodeTable;

use crate::kept::{PAGE_PLACES, Trail};
use crate::kernels::attention::SEGMENT;

/// The most queries in a tile, unless one row has more. Their weights for a segment take 24 KB, which fits in the
/// first-level cache.
const TILE_QUERIES: usize = 24;

/// Some positions that follow one another, twice over.
#[derive(Debug, Default)]
pub(super) struct Runs {
    /// Their places. No range crosses the end of a page.
    pub(super) places: Vec<Range<usize>>,
    /// Where their scores are among those of the tile's panels.
    pub(super) scores: Vec<Range<usize>>,
}

/// One segment of positions for some neighbouring rows, whose paths are the same at the start of it.
#[derive(Debug)]
pub(crate) struct Tile {
    pub(super) rows: Range<usize>,
    /// The first place of each panel of keys that any of the rows needs.
    pub(super) panels: Vec<usize>,
    pub(super) shared: Runs,
    /// What each row has after the shared runs.
    pub(super) own: Vec<Runs>,
    /// How many of the first positions lie before each row's window.
    pub(super) unseen: Vec<usize>,
}

/// What the tiles of a block depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct View {
    /// How many tokens a query sees.
    pub(crate) window: Option<usize>,
    /// The first position that any query sees.
    pub(super) first: usize,
    pub(super) queries_per_row: usize,
    pub(super) panel: usize,
}

/// What a row of a trained head attends to, where that is not its own path.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sight {
    /// The slot of the last node.
    pub(crate) last: usize,
    /// The most nodes, from that one back.
    pub(crate) count: usize,
}

/// A node's places in the cache, by position.
struct Path {
    /// The position of the first place. Descendants in one band share it, so that they can share tiles.
    origin: usize,
    places: Vec<usize>,
}

/// What a path has of one segment.
#[derive(Clone, Copy, Default)]
struct Part<'a> {
    places: &'a [usize],
    unseen: usize,
}

impl View {
    /// The tiles for the nodes in `slots`, segment by segment.
    pub(crate) fn tiles(self, table: &NodeTable, trail: &Trail, slots: &[usize]) -> Vec<Tile> {
        let window = self.window.unwrap_or(usize::MAX);
        self.cut(&paths(table, trail, slots, window), window)
    }

    /// The tiles for rows that have these `sights`, in place of a window.
    pub(crate) fn tiles_seeing(
        self,
        table: &NodeTable,
        trail: &Trail,
        sights: impl Iterator<Item = Sight>,
    ) -> Vec<Tile> {
        self.cut(&Vec::from_iter(sights.map(|sight| Path::new(table, trail, sight))), usize::MAX)
    }

    fn cut(self, paths: &[Path], window: usize) -> Vec<Tile> {
        let max_rows = (TILE_QUERIES / self.queries_per_row).max(1);
        let first_segment = paths.iter().map(|path| path.origin / SEGMENT * SEGMENT).min().unwrap_or(0);
        let mut tiles = Vec::new();
        for start in (first_segment..paths.iter().map(Path::end).max().unwrap_or(0)).step_by(SEGMENT) {
            let parts: Vec<_> = paths.iter().map(|path| path.part(start, window, self.first)).collect();
            let mut first = 0;
            for alike in parts.chunk_by(|a, b| mostly_same(a.places, b.places)).flat_map(|alike| alike.chunks(max_rows))
            {
                if !alike[0].places.is_empty() {
                    tiles.push(Tile::new(first, alike, self.panel));
                }
                first += alike.len();
            }
        }
        tiles
    }
}

impl Path {
    fn new(table: &NodeTable, trail: &Trail, Sight { last, count }: Sight) -> Self {
        let mut places: Vec<_> = table.ancestry(last).take(count).map(|slot| place(trail, slot)).collect();
        places.reverse();
        Self { origin: table.position(last) + 1 - places.len(), places }
    }

    fn end(&self) -> usize {
        self.origin + self.places.len()
    }

    /// The part in the segment that begins at `start`, which is empty if the window sees nothing of it.
    fn part(&self, start: usize, window: usize, first_position: usize) -> Part<'_> {
        let (first, end) = (start.max(self.origin), self.end().min(start + SEGMENT));
        let first_seen = first.max(self.end().saturating_sub(window)).max(first_position);
        if first_seen >= end {
            return Part::default();
        }
        Part { places: &self.places[first - self.origin..end - self.origin], unseen: first_seen - first }
    }
}

/// Whether two parts of paths share their first half. Every query of a tile is scored against all its keys, which is
/// wasted on requests that only start alike.
fn mostly_same(a: &[usize], b: &[usize]) -> bool {
    let middle = a.len().max(b.len()) / 2;
    a.get(middle) == b.get(middle)
}

fn place(trail: &Trail, slot: usize) -> usize {
    trail.place(slot).expect("a call goes on only from where the cache is whole")
}

fn paths(table: &NodeTable, trail: &Trail, slots: &[usize], window: usize) -> Vec<Path> {
    let mut paths: Vec<Path> = Vec::with_capacity(slots.len());
    for &slot in slots {
        let parent = slots[..paths.len()].iter().rposition(|&earlier| Some(earlier) == table.parent(slot));
        paths.push(match parent.map(|parent| &paths[parent]) {
            Some(parent) => {
                Path { origin: parent.origin, places: [&parent.places[..], &[place(trail, slot)]].concat() }
            }
            None => Path::new(table, trail, Sight { last: slot, count: window }),
        });
    }
    paths
}

impl Tile {
    fn new(first: usize, parts: &[Part<'_>], panel: usize) -> Self {
        let paths: Vec<&[usize]> = parts.iter().map(|part| part.places).collect();
        let common = |path: &&[usize]| path.iter().zip(paths[0]).take_while(|(a, b)| a == b).count();
        let shared = paths.iter().map(common).min().unwrap_or(0);
        let mut panels = Vec::new();
        let mut runs = |places| Runs::new(places, panel, &mut panels);
        let (shared, own) = (runs(&paths[0][..shared]), paths.iter().map(|path| runs(&path[shared..])).collect());
        let unseen = parts.iter().map(|part| part.unseen).collect();
        Self { rows: first..first + paths.len(), panels, shared, own, unseen }
    }
}

impl Runs {
    /// Adds to `panels` those that `places` lie in.
    fn new(places: &[usize], panel: usize, panels: &mut Vec<usize>) -> Self {
        let mut runs = Self::default();
        for run in places.chunk_by(|&a, &b| a + 1 == b && b & (panel - 1) != 0) {
            let (place, start) = (run[0], run[0] - run[0] % panel);
            let index = panels.iter().rposition(|&known| known == start).unwrap_or_else(|| {
                panels.push(start);
                panels.len() - 1
            });
            let score = index * panel + place - start;
            append(&mut runs.scores, score..score + run.len(), true);
            append(&mut runs.places, place..place + run.len(), !place.is_multiple_of(PAGE_PLACES));
        }
        runs
    }
}

fn append(ranges: &mut Vec<Range<usize>>, range: Range<usize>, may_join: bool) {
    match ranges.last_mut() {
        Some(last) if may_join && last.end == range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}
