use burn_cubecl::cubecl;
use cubecl::prelude::*;

use crate::groups::{COLUMNS, LOADS};
use crate::order::{NOTHING, NOTHING_KEY, beats, key_of, weight};

/// A peak's logit, token and sum.
const WORDS: usize = 3;

/// The best of some tokens, and the total weight of them all.
#[derive(CubeType)]
pub struct Peak {
    /// The best logit, as the bits of an `f32`.
    pub bits: u32,
    pub key: u32,
    pub token: u32,
    /// The sum of e^(logit - best). If the best is infinite, it counts the logits that equal it.
    pub sum: f32,
}

impl Peak {
    /// What one takes in a buffer.
    pub const BYTES: usize = WORDS * size_of::<u32>();
}

#[cube]
impl Peak {
    pub fn new(bits: u32, token: u32, sum: f32) -> Peak {
        Peak { bits, key: key_of(bits), token, sum }
    }

    /// The peak of no tokens.
    pub fn nothing() -> Peak {
        Peak { bits: NOTHING, key: NOTHING_KEY, token: 0u32, sum: 0f32 }
    }

    /// Whether any of its tokens can be picked.
    pub fn is_something(&self) -> bool {
        self.key > NOTHING_KEY
    }

    pub fn load(peaks: &[u32], index: usize) -> Peak {
        let at = index * WORDS;
        Peak::new(peaks[at], peaks[at + 1], f32::reinterpret(peaks[at + 2]))
    }

    pub fn store(&self, peaks: &mut [u32], index: usize) {
        let at = index * WORDS;
        peaks[at] = self.bits;
        peaks[at + 1] = self.token;
        peaks[at + 2] = u32::reinterpret(self.sum);
    }

    /// Takes in the tokens of another peak.
    pub fn merge(&mut self, other: &Peak) {
        self.merge_at(other, 1f32);
    }

    /// As `merge`, for peaks whose sums are of e^((logit - best) / `temperature`).
    pub fn merge_at(&mut self, other: &Peak, temperature: f32) {
        let weight = select(self.key == other.key, 1f32, weight(self.bits, other.bits, temperature));
        let is_better = beats(other.key, other.token, self.key, self.token);
        self.sum = select(is_better, self.sum * weight + other.sum, self.sum + other.sum * weight);
        self.bits = select(is_better, other.bits, self.bits);
        self.key = select(is_better, other.key, self.key);
        self.token = select(is_better, other.token, self.token);
    }

    /// The peak of this thread's column, in a row whose `groups` peaks begin at index `first`.
    pub fn of_column(peaks: &[u32], first: usize, groups: usize) -> Peak {
        let mut peak = Peak::nothing();
        for batch in range_stepped(UNIT_POS as usize, groups, comptime![LOADS * COLUMNS]) {
            #[unroll]
            for load in 0..LOADS {
                // No branch guards the load, so that a device can issue several at once.
                let group = batch + load * COLUMNS;
                let next = Peak::load(peaks, first + group.min(groups - 1));
                peak.merge(&Peak::new(select(group < groups, next.bits, NOTHING), next.token, next.sum));
            }
        }
        peak
    }

    /// Merges the peaks of all threads. Each thread of the cube must call it, and gets the same result.
    pub fn of_cube(&self) -> Peak {
        self.of_cube_at(1f32)
    }

    /// Is to `of_cube` what `merge_at` is to `merge`.
    pub fn of_cube_at(&self, temperature: f32) -> Peak {
        let unit = UNIT_POS as usize;
        let mut shared = Shared::<[u32]>::new_slice(comptime![COLUMNS * WORDS]);
        self.store(&mut shared, unit);
        sync_cube();
        let mut half = (COLUMNS / 2).runtime();
        while half > 0 {
            if unit < half {
                let mut peak = Peak::load(&shared, unit);
                peak.merge_at(&Peak::load(&shared, unit + half), temperature);
                peak.store(&mut shared, unit);
            }
            sync_cube();
            half /= 2;
        }
        let peak = Peak::load(&shared, 0usize);
        // A caller's loop may come round and overwrite the result.
        sync_cube();
        peak
    }
}
