//! The followers of the states that have more than one.

use decode_core::TokenId;
use hashbrown::HashMap;

use super::{NONE, StateId, reserve_tightly};

/// How many edges at the start of a block are the commonest, in order. The rest are found by hash. A node of a draft
/// seldom has more children, and so few are quick to scan.
const RANKED: usize = 16;
/// Only the followers of the shortest contexts are many, so room is made for one edge in this many to be unranked.
const EDGES_PER_UNRANKED: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Edge {
    pub(crate) token: TokenId,
    pub(crate) count: u32,
    pub(super) target: StateId,
}

/// One state's edges, in a run of slots whose size is the next power of two.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) owner: StateId,
    pub(super) start: u32,
    pub(super) len: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Edges {
    slots: Vec<Edge>,
    /// By log2 of the size, the first run that was outgrown. Each run's first `target` is the next.
    free: [Option<u32>; 32],
    /// The place of each edge past the ranked ones. An entry stays, unread, while its edge is ranked: removals would
    /// make the table's growth, and so eviction, depend on the hash seed.
    unranked: HashMap<(StateId, TokenId), u32>,
}

impl Edges {
    pub(super) fn bytes(&self) -> usize {
        self.slots.capacity() * size_of::<Edge>() + self.unranked.allocation_size()
    }

    pub(super) fn clear(&mut self) {
        self.slots.clear();
        self.free = [None; 32];
        self.unranked.clear();
    }

    pub(super) fn reserve(&mut self, edges: usize) {
        self.slots.reserve(edges);
        self.unranked.reserve(edges / EDGES_PER_UNRANKED);
    }

    #[inline]
    pub(super) fn ranked(&self, block: Block) -> &[Edge] {
        &self.slots[block.start as usize..][..RANKED.min(block.len as usize)]
    }

    #[inline]
    pub(super) fn target(&self, block: Block, rank: usize) -> StateId {
        self.slots[block.start as usize + rank].target
    }

    pub(super) fn target_mut(&mut self, block: Block, rank: usize) -> &mut StateId {
        &mut self.slots[block.start as usize + rank].target
    }

    /// The place of `token` in the block.
    #[inline(always)]
    pub(super) fn rank(&self, block: Block, token: TokenId) -> Option<usize> {
        let ranked = self.ranked(block).iter().position(|edge| edge.token == token);
        if ranked.is_some() || block.len as usize <= RANKED {
            return ranked;
        }
        self.unranked.get(&(block.owner, token)).map(|&rank| rank as usize)
    }

    /// Starts a block with one edge and room for a second, and returns its start.
    pub(super) fn open(&mut self, first: Edge) -> u32 {
        let start = self.allocate(2);
        self.slots[start as usize] = first;
        start
    }

    /// Adds an edge for a new token. Returns the block's start, which moves when the block is full.
    pub(super) fn push(&mut self, mut block: Block, edge: Edge) -> u32 {
        let len = block.len as usize;
        if len > 1 && len.is_power_of_two() {
            let old = block.start;
            block.start = self.allocate(2 * len);
            self.slots.copy_within(old as usize..old as usize + len, block.start as usize);
            self.release(old, len);
        }
        self.slots[block.start as usize + len] = edge;
        if !self.promote(block, len) {
            self.note_unranked(block, len);
        }
        block.start
    }

    /// Counts one more sighting of the edge at `rank`.
    pub(super) fn count(&mut self, block: Block, rank: usize) {
        self.slots[block.start as usize + rank].count += 1;
        self.promote(block, rank);
    }

    /// Copies a block for `owner` with every count set to 1, and returns the copy's start.
    pub(super) fn copy(&mut self, block: Block, owner: StateId) -> u32 {
        let len = block.len as usize;
        let copy = Block { owner, start: self.allocate(len.next_power_of_two()), ..block };
        for rank in 0..len {
            self.slots[copy.start as usize + rank] = Edge { count: 1, ..self.slots[block.start as usize + rank] };
        }
        for rank in RANKED..len {
            self.note_unranked(copy, rank);
        }
        copy.start
    }

    /// Moves an edge ahead of the ranked ones that are no commoner, so ties go to the latest.
    /// Returns whether it is ranked now.
    fn promote(&mut self, block: Block, mut rank: usize) -> bool {
        let start = block.start as usize;
        let edge = self.slots[start + rank];
        if rank >= RANKED {
            if edge.count < self.slots[start + RANKED - 1].count {
                return false;
            }
            self.slots[start + rank] = self.slots[start + RANKED - 1];
            self.note_unranked(block, rank);
            rank = RANKED - 1;
        }
        let slots = &mut self.slots[start..=start + rank];
        while rank > 0 && slots[rank - 1].count <= edge.count {
            slots[rank] = slots[rank - 1];
            rank -= 1;
        }
        slots[rank] = edge;
        true
    }

    fn note_unranked(&mut self, block: Block, rank: usize) {
        self.unranked.insert((block.owner, self.slots[block.start as usize + rank].token), rank as u32);
    }

    /// Keeps a run of slots that has been outgrown, for the next block of its size.
    fn release(&mut self, start: u32, size: usize) {
        let free = &mut self.free[size.ilog2() as usize];
        self.slots[start as usize].target = free.unwrap_or(NONE);
        *free = Some(start);
    }

    fn allocate(&mut self, size: usize) -> u32 {
        let free = &mut self.free[size.ilog2() as usize];
        if let Some(start) = *free {
            *free = Some(self.slots[start as usize].target).filter(|&next| next != NONE);
            return start;
        }
        let start = self.slots.len();
        reserve_tightly(&mut self.slots, size);
        self.slots.resize(start + size, Edge::default());
        start as u32
    }
}
