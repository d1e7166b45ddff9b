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

/// The requests that are made during the work on one block.
pub(super) enum Pace {
    /// Blocks of one group are short, so all the stripes advance together. Each *round* takes one line from each.
    EveryStripe {
        starts: [*const u8; STRIPES],
        /// The byte of each stripe that the next round asks for.
        next: usize,
        rounds: usize,
        /// How often a vector of columns is unpacked or multiplied.
        ticks: usize,
        /// Each tick earns `rounds`, and each round costs `ticks`.
        credit: usize,
    },
    /// A block of eight groups keeps the kernel in one stripe for a page or more, so the requests follow the order of
    /// the reading. Each unpacking asks for as many bytes as it reads, since counting ticks costs more than it gains.
    LongBlock { next: *const u8, share: usize },
}

impl Pace {
    /// For the panel's block at `position`, which `rows` rows multiply in vectors of `lanes` columns.
    #[inline(always)]
    pub(super) fn new(panel: Panel<'_>, format: BlockFormat, position: usize, rows: usize, lanes: usize) -> Self {
        if format.groups() > 1 {
            // With several rows a block lasts long enough, and a second one would crowd their inputs out of the cache.
            let blocks_ahead = if rows == 1 { 2 } else { 1 };
            let share = lanes * format.bytes() / format.groups();
            return Self::LongBlock { next: panel.start_of_step(position + blocks_ahead), share };
        }
        let (share, ticks) = (COLUMNS * format.bytes() / STRIPES, COLUMNS / lanes * (1 + rows));
        Self::EveryStripe {
            starts: std::array::from_fn(|stripe| panel.start_in(stripe)),
            next: position * share + BYTES_AHEAD,
            rounds: share.div_ceil(size_of::<Line>()),
            ticks,
            credit: ticks - 1,
        }
    }

    #[inline(always)]
    pub(super) fn before_unpacking(&mut self) {
        let Self::LongBlock { next, share } = self else { return self.before_multiplying() };
        for line in 0..share.div_ceil(size_of::<Line>()) {
            CacheLevel::First.prefetch(*next, line * size_of::<Line>());
        }
        *next = next.wrapping_add(*share);
    }

    #[inline(always)]
    pub(super) fn before_multiplying(&mut self) {
        let Self::EveryStripe { starts, next, rounds, ticks, credit } = self else { return };
        *credit += *rounds;
        while *credit >= *ticks {
            for &start in &*starts {
                CacheLevel::First.prefetch(start, *next);
            }
            *next += size_of::<Line>();
            *credit -= *ticks;
        }
    }
}
