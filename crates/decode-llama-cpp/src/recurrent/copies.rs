use decode_core::{NodeId, NodeTable};
use llama_cpp_2::SeqState;

use crate::context::Context;

/// The most memory that all copies take. A copy has its sequence's keys and values too, so it grows with the text.
const MAX_BYTES: usize = 2 << 30;

/// Copies of the cache as it was after some nodes, in the host's memory.
#[derive(Debug, Default)]
pub(super) struct Copies {
    /// The least recently used comes first, and is the first to go.
    copies: Vec<Saved>,
}

#[derive(Debug)]
struct Saved {
    node: NodeId,
    is_anchor: bool,
    state: SeqState,
}

impl Copies {
    /// Copies the cache, which ends in `node`. A copy only ever saves time, so one that cannot be made is no error.
    pub(super) fn save(&mut self, context: &Context, node: NodeId, is_anchor: bool) {
        if self.place(node).is_some() {
            return;
        }
        let Some(room) = MAX_BYTES.checked_sub(context.state_bytes()) else { return };
        while self.copies.iter().map(|copy| copy.state.byte_len()).sum::<usize>() > room {
            self.copies.remove(0);
        }
        self.copies.extend(context.state().map(|state| Saved { node, is_anchor, state }));
    }

    /// The last node that has a copy on the path to the one in `slot`.
    pub(super) fn nearest(&self, table: &NodeTable, slot: usize) -> Option<NodeId> {
        table.ancestry(slot).map(|slot| table.id(slot)).find(|&node| self.place(node).is_some())
    }

    /// The copy after `node`, which thereby counts as used.
    pub(super) fn get(&mut self, node: NodeId) -> Option<&SeqState> {
        let place = self.place(node)?;
        self.copies[place..].rotate_left(1);
        self.copies.last().map(|copy| &copy.state)
    }

    /// Keeps the copies that are `needed`, and those of the `most_anchors` anchors that were used last. Returns those.
    pub(super) fn retain(&mut self, table: &NodeTable, needed: &[NodeId], most_anchors: usize) -> Vec<NodeId> {
        let anchors = self.copies.iter().rev().filter(|copy| copy.is_anchor && table.holds(copy.node));
        let anchors: Vec<_> = anchors.take(most_anchors).map(|copy| copy.node).collect();
        self.copies.retain(|copy| anchors.contains(&copy.node) || needed.contains(&copy.node));
        anchors
    }

    fn place(&self, node: NodeId) -> Option<usize> {
        self.copies.iter().position(|copy| copy.node == node)
    }
}
