//! Which slots each row attends to, worked out once for all layers.

use std::ops::Range;

use decode_core::NodeTable;

use crate::kernels::SEGMENT;

/// The most queries in a tile, unless one row has more. Their weights for a segment take 24 KB, which fits in the
/// first-level cache.
const TILE_QUERIES: usize = 24;

/// Slots that follow one another within a panel of keys, holding positions that follow one another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub(super) slot: usize,
    pub(super) len: usize,
    /// Where its scores start among those of the tile's panels.
    pub(super) scores: usize,
}

/// One segment of positions for some neighbouring rows, whose paths are the same at the start of it.
#[derive(Debug)]
pub(super) struct Tile {
    pub(super) rows: Range<usize>,
    /// The first slot of each panel of keys that any of the rows needs.
    pub(super) panels: Vec<usize>,
    pub(super) shared: Vec<Run>,
    /// What each row has after the shared runs.
    pub(super) own: Vec<Vec<Run>>,
}

/// The tiles for the nodes in `slots`, segment by segment.
pub(super) fn tiles(table: &NodeTable, slots: &[usize], queries_per_row: usize, panel: usize) -> Vec<Tile> {
    let paths = paths(table, slots);
    let max_rows = (TILE_QUERIES / queries_per_row).max(1);
    let mut tiles = Vec::new();
    for start in (0..paths.iter().map(Vec::len).max().unwrap_or(0)).step_by(SEGMENT) {
        let parts: Vec<_> =
            paths.iter().map(|path| &path[start.min(path.len())..path.len().min(start + SEGMENT)]).collect();
        let mut first = 0;
        for alike in parts.chunk_by(|a, b| mostly_same(a, b)).flat_map(|alike| alike.chunks(max_rows)) {
            if !alike[0].is_empty() {
                tiles.push(Tile::new(first, alike, panel));
            }
            first += alike.len();
        }
    }
    tiles
}

/// Whether two parts of paths share their first half. Every query of a tile is scored against all its keys, which is
/// wasted on requests that only start alike.
fn mostly_same(a: &[usize], b: &[usize]) -> bool {
    let middle = a.len().max(b.len()) / 2;
    a.get(middle) == b.get(middle)
}

/// Each node's slots by position.
fn paths(table: &NodeTable, slots: &[usize]) -> Vec<Vec<usize>> {
    let mut paths: Vec<Vec<usize>> = Vec::with_capacity(slots.len());
    for &slot in slots {
        let parent = slots[..paths.len()].iter().rposition(|&earlier| Some(earlier) == table.parent(slot));
        paths.push(match parent {
            Some(parent) => [&paths[parent][..], &[slot]].concat(),
            None => {
                let mut path: Vec<_> = table.ancestry(slot).collect();
                path.reverse();
                path
            }
        });
    }
    paths
}

impl Tile {
    fn new(first: usize, paths: &[&[usize]], panel: usize) -> Self {
        let common = |path: &&[usize]| path.iter().zip(paths[0]).take_while(|(a, b)| a == b).count();
        let shared = paths.iter().map(common).min().unwrap_or(0);
        let mut panels = Vec::new();
        let mut runs = |slots: &[usize]| -> Vec<Run> {
            let run = |run: &[usize]| {
                let start = run[0] - run[0] % panel;
                let index = panels.iter().rposition(|&known| known == start).unwrap_or_else(|| {
                    panels.push(start);
                    panels.len() - 1
                });
                Run { slot: run[0], len: run.len(), scores: index * panel + run[0] - start }
            };
            slots.chunk_by(|&a, &b| a + 1 == b && b & (panel - 1) != 0).map(run).collect()
        };
        let (shared, own) = (runs(&paths[0][..shared]), paths.iter().map(|path| runs(&path[shared..])).collect());
        Self { rows: first..first + paths.len(), panels, shared, own }
    }
}
