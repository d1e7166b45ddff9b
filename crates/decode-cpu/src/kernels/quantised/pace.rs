//! Asks for weights ahead of the sums, a few lines at a time.
//!
//! A core can wait for only about ten lines at once. If a group's lines are all asked for together, the core stalls
//! until most have come, and then leaves the memory idle while it multiplies. Spread out, the two overlap.

use super::COLUMNS;
use super::unpack::BlockFormat;
use crate::activations::Line;
use crate::kernels::{prefetch, prefetch_near};
use crate::stripes::{Panel, STRIPES};

/// How far ahead the weights of each stripe are asked for, in bytes. On a Skylake, 2,048 is as fast and 512 is slower.
/// `cpu_calls` in the benchmarks times it.
const AHEAD: usize = 1024;

/// The requests for one group's worth of weights. Each *round* of them takes one line from every stripe.
pub(super) struct Pace<'a> {
    panel: Panel<'a>,
    /// Whether what is asked for fits in the first-level cache until it is used. A long block from each stripe does not.
    fits_near: bool,
    /// The byte of each stripe that the next round asks for, counted from the panel's start.
    next: usize,
    rounds: usize,
    ticks: usize,
    /// Each tick earns `rounds`, and each round costs `ticks`.
    credit: usize,
}

impl<'a> Pace<'a> {
    /// For the work on the panel's group numbered `group`, which will call [`tick`](Self::tick) `ticks` times.
    #[inline(always)]
    pub(super) fn new(panel: Panel<'a>, format: BlockFormat, group: usize, ticks: usize) -> Self {
        let block_bytes = COLUMNS * format.bytes();
        let group_bytes = block_bytes / format.groups();
        let share = group_bytes / STRIPES;
        // A stripe's whole block is read before the next stripe's, so a long one must be asked for sooner.
        let next = group * share + AHEAD + block_bytes - group_bytes;
        let rounds = share.div_ceil(size_of::<Line>());
        Self { panel, fits_near: format.groups() == 1, next, rounds, ticks, credit: ticks - 1 }
    }

    /// Makes the requests that are due before the next piece of work.
    #[inline(always)]
    pub(super) fn tick(&mut self) {
        self.credit += self.rounds;
        while self.credit >= self.ticks {
            for stripe in 0..STRIPES {
                if self.fits_near {
                    prefetch_near(self.panel.start_in(stripe), self.next);
                } else {
                    prefetch(self.panel.start_in(stripe), self.next);
                }
            }
            self.next += size_of::<Line>();
            self.credit -= self.ticks;
        }
    }
}
