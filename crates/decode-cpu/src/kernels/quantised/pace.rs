//! Asks for weights ahead of the sums, a few lines at a time.
//!
//! A core can wait for only about ten lines at once. If a group's lines are all asked for together, the core stalls
//! until most have come, and then leaves the memory idle while it multiplies. Spread out, the two overlap.

use super::{BlockFormat, COLUMNS};
use crate::activations::Line;
use crate::kernels::prefetch::CacheLevel;
use crate::stripes::{Panel, STRIPES};

/// How far ahead weights are asked for, in bytes of each stripe. On a Zen 5, 256 is slower and 2,048 no faster.
const BYTES_AHEAD: usize = 1024;

/// The requests advance through all the stripes together. Each *round* takes one line from each.
pub(super) struct Pace {
    /// Where this group's requests start in the first stripe.
    next: *const u8,
    stride: usize,
    /// The bytes of each stripe for one group.
    share: usize,
    /// Those that have been asked for.
    asked: usize,
}

impl Pace {
    #[inline(always)]
    pub(super) fn new(panel: Panel<'_>, format: BlockFormat) -> Self {
        let block_share = COLUMNS * format.bytes() / STRIPES;
        // A block lies in one stripe, so its reading gets ahead of an even advance by the shares of the others.
        let next = panel.even_start().wrapping_add((STRIPES - 1) * block_share + BYTES_AHEAD);
        Self { next, stride: panel.stride(), share: block_share / format.groups(), asked: 0 }
    }

    /// Makes a round, if this group has one left.
    #[inline(always)]
    pub(super) fn ask(&mut self) {
        if self.asked < self.share {
            for stripe in 0..STRIPES {
                CacheLevel::First.prefetch(self.next, stripe * self.stride + self.asked);
            }
            self.asked += size_of::<Line>();
        }
    }

    #[inline(always)]
    pub(super) fn finish_group(&mut self) {
        while self.asked < self.share {
            self.ask();
        }
        (self.next, self.asked) = (self.next.wrapping_add(self.share), 0);
    }
}
