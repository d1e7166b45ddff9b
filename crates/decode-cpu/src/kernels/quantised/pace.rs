//! Asks for weights ahead of the sums, a few lines at a time.
//!
//! A core can wait for only about ten lines at once. If a group's lines are all asked for together, the core stalls
//! until most have come, and then leaves the memory idle while it multiplies. Spread out, the two overlap.

use super::{BlockFormat, COLUMNS};
use crate::activations::Line;
use crate::kernels::prefetch::CacheLevel;
use crate::stripes::{Panel, STRIPES};

/// How far ahead short blocks are asked for, in bytes of each stripe. On a Skylake and a Zen 4, 2,048 is no faster.
/// On the former, 512 is slower. `cpu_calls` in the benchmarks times it.
const BYTES_AHEAD: usize = 1024;
/// How far ahead long blocks are asked for. On a Zen 4, one to four are about as fast.
const LONG_BLOCKS_AHEAD: usize = 2;

/// The requests for one group's worth of weights. Each *round* of them takes one line from every run of addresses.
pub(super) struct Pace {
    runs: Runs,
    /// The byte of each run that the next round asks for.
    next: usize,
    rounds: usize,
    ticks: usize,
    /// Each tick earns `rounds`, and each round costs `ticks`.
    credit: usize,
}

/// Where the runs start.
#[derive(Clone, Copy)]
enum Runs {
    /// Blocks of one group are short, so all the stripes advance together.
    EveryStripe([*const u8; STRIPES]),
    /// A block of eight groups keeps the kernel in one stripe for a page or more, so the requests follow the order of
    /// the reading. Taking them from all the stripes at once makes a call on a Zen 4 a quarter slower.
    LongBlock(*const u8),
}

impl Pace {
    /// For the work on the panel's group numbered `group`, which will call [`tick`](Self::tick) `ticks` times.
    #[inline(always)]
    pub(super) fn new(panel: Panel<'_>, format: BlockFormat, group: usize, ticks: usize) -> Self {
        let groups = format.groups();
        let group_bytes = COLUMNS * format.bytes() / groups;
        let (runs, run_bytes, next) = if groups == 1 {
            let share = group_bytes / STRIPES;
            let starts = std::array::from_fn(|stripe| panel.start_in(stripe));
            (Runs::EveryStripe(starts), share, group * share + BYTES_AHEAD)
        } else {
            let start = panel.start_of_step(group / groups + LONG_BLOCKS_AHEAD);
            (Runs::LongBlock(start), group_bytes, group % groups * group_bytes)
        };
        Self { runs, next, rounds: run_bytes.div_ceil(size_of::<Line>()), ticks, credit: ticks - 1 }
    }

    /// Makes the requests that are due before the next piece of work.
    #[inline(always)]
    pub(super) fn tick(&mut self) {
        self.credit += self.rounds;
        while self.credit >= self.ticks {
            match self.runs {
                Runs::EveryStripe(starts) => {
                    for start in starts {
                        CacheLevel::First.prefetch(start, self.next);
                    }
                }
                // Long blocks would push the inputs out of the first level.
                Runs::LongBlock(start) => CacheLevel::Second.prefetch(start, self.next),
            }
            self.next += size_of::<Line>();
            self.credit -= self.ticks;
        }
    }
}
