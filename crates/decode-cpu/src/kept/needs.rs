//! How much a model's blocks keep, and so how much of everything fits in memory.

use crate::CacheType;
use crate::activations::Line;
use crate::kernels::attention::{BLOCK, number_bytes};

/// Keys and values grow and shrink by this many tokens: several panels of keys, and a few megabytes for a small model.
pub(crate) const PAGE_PLACES: usize = 128;

/// The totals over all blocks. Each block adds its share as it is loaded, and so learns where that starts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// A node's keys and values, in the blocks that see the whole sequence.
    pub(crate) full: Room,
    /// The same in the blocks with a window, and the most ancestors that one of them sees.
    pub(crate) windowed: Room,
    pub(crate) window_reach: usize,
    /// The lines of a node's inputs to convolutions, and the most ancestors that one of them sees.
    pub(crate) convolved: usize,
    pub(crate) convolution_reach: usize,
    /// The lines of a state, and of a node's update to it.
    pub(crate) state: usize,
    pub(crate) log: usize,
    /// What a trained head keeps of every node, beside its keys and values.
    pub(crate) head_bytes: usize,
}

impl Needs {
    /// The count for the pool that a block with this `window` adds its keys and values to.
    pub(crate) fn keys_and_values(&mut self, window: Option<usize>) -> &mut Room {
        let Some(window) = window else { return &mut self.full };
        self.window_reach = self.window_reach.max(window - 1);
        &mut self.windowed
    }

    /// The nodes whose keys and values fit in `bytes`, or those of one page. Short sequences fill no window, so it
    /// counts on none being freed.
    pub(crate) fn nodes_within(self, bytes: usize, stored: CacheType) -> usize {
        let page_bytes = PAGE_PLACES * (self.full.bytes(stored) + self.windowed.bytes(stored) + self.head_bytes);
        (bytes / page_bytes.max(1)).max(1).saturating_mul(PAGE_PLACES)
    }

    /// What a node that asks for a row keeps until the next `retain`, beside its keys and values.
    pub(crate) fn guess_bytes(self) -> usize {
        (self.log + self.convolved) * size_of::<Line>()
    }

    /// The keys and values that an anchor keeps from being freed.
    pub(crate) fn window_bytes(self, stored: CacheType) -> usize {
        self.window_reach.saturating_mul(self.windowed.bytes(stored))
    }

    /// What it takes to go on from a tip or an anchor, beside keys and values.
    pub(crate) fn resume_bytes(self) -> usize {
        (self.state + self.convolution_reach * self.convolved) * size_of::<Line>()
    }
}

/// Some of a node's keys and values. It is counted before the type of the cache is known.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Room {
    /// A head's key is one vector, and its value another.
    pub(crate) vectors: usize,
    /// The numbers in all of them, which are whole blocks.
    pub(crate) numbers: usize,
}

impl Room {
    pub(crate) fn bytes(self, stored: CacheType) -> usize {
        let scales = self.vectors * size_of::<f32>();
        let beside = match stored {
            CacheType::F32 | CacheType::F16 => 0,
            CacheType::I16 => scales,
            CacheType::Q8_0 => scales + self.numbers / BLOCK * size_of::<u16>(),
        };
        self.numbers * number_bytes(stored) + beside
    }
}
