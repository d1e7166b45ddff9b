//! The memory in which the blocks keep what they need of the nodes that they have seen.

mod needs;
mod pool;

use std::ops::{Deref, DerefMut};

use decode_core::kept::{self, States};
pub(crate) use decode_core::kept::{Buffer, Newcomer, Step, Update, Walk};
pub(crate) use needs::{Needs, PAGE_PLACES, Room};
pub(crate) use pool::Pool;

use crate::CacheType;
use crate::activations::Line;

/// Beams take a state and give one back in many steps, and fresh memory is slow to touch.
const SPARE_STATES: usize = 2;
/// Enough for the drafts of a batch.
const SPARE_LOGS: usize = 64;

pub(crate) type Trail = kept::Trail<Pool>;

/// The places of all that is kept, with pages of memory behind them.
#[derive(Debug)]
pub(crate) struct Kept {
    pub(crate) stored: CacheType,
    places: kept::Kept<Pool>,
}

impl Kept {
    pub(crate) fn new(needs: Needs, stored: CacheType, anchors: usize) -> Self {
        let keys_and_values = |room: Room, reach| {
            (room.numbers > 0).then(|| Trail::new(Pool::of_pages(PAGE_PLACES, room.bytes(stored)), reach))
        };
        let pool = |lines: usize, spare| Pool::of_buffers(lines * size_of::<Line>(), spare);
        let mut places = kept::Kept::new(anchors);
        places.full = keys_and_values(needs.full, usize::MAX);
        places.windowed = keys_and_values(needs.windowed, needs.window_reach);
        places.convolved =
            (needs.convolved > 0).then(|| Trail::new(pool(needs.convolved, SPARE_LOGS), needs.convolution_reach));
        places.states =
            (needs.state > 0).then(|| States::new(pool(needs.state, SPARE_STATES), pool(needs.log, SPARE_LOGS)));
        Self { stored, places }
    }

    /// Forgets everything.
    pub(crate) fn clear(&mut self, needs: Needs) {
        *self = Self::new(needs, self.stored, self.most_anchors());
    }

    pub(crate) fn bytes(&self) -> usize {
        let trails = [&self.full, &self.windowed, &self.convolved].into_iter().flatten().map(|trail| &trail.pool);
        let recurrent = self.states.iter().flat_map(|states| [&states.states, &states.logs]);
        trails.chain(recurrent).map(Pool::bytes).sum()
    }
}

impl Deref for Kept {
    type Target = kept::Kept<Pool>;

    fn deref(&self) -> &Self::Target {
        &self.places
    }
}

impl DerefMut for Kept {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.places
    }
}
