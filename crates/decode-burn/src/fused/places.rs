//! The places of what windows, convolutions and recurrences keep. Each block has a store with a row for each.

use std::collections::BTreeSet;
use std::convert::Infallible;

use decode_core::kept::{Kept, Places, States, Trail};

use super::kernels::call::Pool;

/// The lowest free place is used first, so that the stores can stay short.
#[derive(Debug, Default)]
pub(super) struct FreeList {
    free: BTreeSet<usize>,
    span: usize,
}

impl FreeList {
    /// No place from this one on is in use, or was since the last trim.
    pub(super) fn span(&self) -> usize {
        self.span
    }

    pub(super) fn each_of(kept: &Kept<Self>) -> impl Iterator<Item = (Pool, &Self)> {
        let trails = [(Pool::Windowed, &kept.windowed), (Pool::Convolved, &kept.convolved)];
        let trails = trails.into_iter().filter_map(|(pool, trail)| Some((pool, &trail.as_ref()?.pool)));
        trails.chain(kept.states.iter().flat_map(|states| [(Pool::States, &states.states), (Pool::Logs, &states.logs)]))
    }
}

impl Places for FreeList {
    type Error = Infallible;

    fn take(&mut self) -> Result<usize, Infallible> {
        let place = self.free.pop_first().unwrap_or(self.span);
        self.span = self.span.max(place + 1);
        Ok(place)
    }

    fn give_back(&mut self, place: usize) {
        self.free.insert(place);
    }

    fn trim(&mut self) {
        while self.span > 0 && self.free.remove(&(self.span - 1)) {
            self.span -= 1;
        }
    }
}

/// How far back a model's blocks look, where that is not the whole sequence. By default it forgets nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Reach {
    /// The most ancestors that a window sees.
    pub(super) window: Option<usize>,
    /// The most that a convolution sees.
    pub(super) convolution: Option<usize>,
    pub(super) has_states: bool,
}

impl Reach {
    /// The pools for such a model, all empty.
    pub(super) fn pools(self, anchors: usize) -> Kept<FreeList> {
        let trail = |reach| Trail::new(FreeList::default(), reach);
        let mut kept = Kept::new(anchors);
        kept.windowed = self.window.map(trail);
        kept.convolved = self.convolution.map(trail);
        kept.states = self.has_states.then(|| States::new(FreeList::default(), FreeList::default()));
        kept
    }
}
