//! The states after the final norm, from which a head goes on.

use std::collections::HashMap;

use crate::band::Band;
use crate::kept::{Kept, Needs};

/// Keeps one for each node that can be a parent. In a recurrent model those are few.
#[derive(Debug)]
pub(super) struct FinalStates {
    width: usize,
    by_slot: HashMap<usize, Vec<f32>>,
}

impl FinalStates {
    pub(super) fn new(width: usize, needs: &mut Needs) -> Self {
        if needs.state == 0 {
            needs.head_bytes += width * size_of::<f32>();
        }
        Self { width, by_slot: HashMap::new() }
    }

    pub(super) fn get(&self, slot: usize) -> Option<&[f32]> {
        self.by_slot.get(&slot).map(Vec::as_slice)
    }

    /// Keeps the state of each of some `rows` of `band`.
    pub(super) fn keep(&mut self, band: &Band, rows: impl Iterator<Item = usize>) {
        for row in rows {
            band.state.read_row(row, self.by_slot.entry(band.slots[row]).or_insert_with(|| vec![0.0; self.width]));
        }
    }

    pub(super) fn forget(&mut self, slots: &[usize]) {
        for slot in slots {
            self.by_slot.remove(slot);
        }
    }

    /// Forgets the nodes that were `freed`, and those that a recurrent model cannot go on from.
    pub(super) fn prune(&mut self, kept: &Kept, freed: &[usize]) {
        self.forget(freed);
        if kept.states.is_some() {
            self.by_slot.retain(|&slot, _| kept.is_point(slot));
        }
    }

    pub(super) fn clear(&mut self) {
        self.by_slot.clear();
    }

    pub(super) fn bytes(&self) -> usize {
        self.by_slot.len() * self.width * size_of::<f32>()
    }
}
