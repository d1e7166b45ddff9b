//! Memory for the nodes that later ones can still look back at.

use super::Places;
use crate::NodeTable;

/// Gives a node a place in a pool for as long as a hold covers it. A hold covers a node and its nearest ancestors.
#[derive(Debug)]
pub struct Trail<P> {
    /// Where its places come from.
    pub pool: P,
    /// How many ancestors a node looks back at.
    pub reach: usize,
    /// By slot.
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    holds: usize,
    place: usize,
}

impl<P: Places> Trail<P> {
    /// A trail in which each node looks back at `reach` ancestors.
    pub fn new(pool: P, reach: usize) -> Self {
        Self { pool, reach, entries: Vec::new() }
    }

    /// The place of the node in `slot`, if it has one.
    pub fn place(&self, slot: usize) -> Option<usize> {
        self.entries.get(slot).filter(|entry| entry.holds > 0).map(|entry| entry.place)
    }

    /// Covers `count` nodes, from `slot` back. One that had no place gets a stale one, which the caller must fill.
    pub(super) fn hold(&mut self, table: &NodeTable, slot: usize, count: usize) -> Result<(), P::Error> {
        for slot in table.ancestry(slot).take(count) {
            self.entries.resize(self.entries.len().max(slot + 1), Entry::default());
            let entry = &mut self.entries[slot];
            if entry.holds == 0 {
                entry.place = self.pool.take()?;
            }
            entry.holds += 1;
        }
        Ok(())
    }

    /// Undoes a [`hold`](Self::hold). The table may have freed the nodes, if it has reused none of their slots.
    pub(super) fn release(&mut self, table: &NodeTable, slot: usize, count: usize) {
        for slot in table.ancestry(slot).take(count) {
            let entry = &mut self.entries[slot];
            entry.holds -= 1;
            if entry.holds == 0 {
                self.pool.give_back(entry.place);
            }
        }
    }

    /// The nearest node that a child of `slot` would look back at, and that has no place.
    pub(super) fn gap(&self, table: &NodeTable, slot: usize) -> Option<usize> {
        table.ancestry(slot).take(self.reach).find(|&slot| self.place(slot).is_none())
    }
}
