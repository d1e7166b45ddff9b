//! The nodes inside paths from which a later request can go on.

use std::collections::VecDeque;

use decode_core::{NodeId, NodeTable};

/// Each turn of a chat adds anchors, and a later one rarely goes back past the last turn's. So above a new anchor only
/// this many stay, and the path's first, which other chats are likely to share.
const NEAREST: usize = 2;

#[derive(Debug)]
pub(super) struct Anchors {
    /// The least recently used comes first.
    nodes: VecDeque<NodeId>,
    limit: usize,
}

impl Anchors {
    pub(super) fn new(limit: usize) -> Self {
        Self { nodes: VecDeque::new(), limit }
    }

    pub(super) fn add(&mut self, table: &NodeTable, slot: usize) {
        let mut sorted = Vec::from(self.nodes.clone());
        sorted.sort_unstable();
        let above = table.ancestry(slot).map(|slot| table.id(slot)).filter(|id| sorted.binary_search(id).is_ok());
        let mut outdated: Vec<NodeId> = above.skip(NEAREST).collect();
        outdated.pop();
        self.nodes.retain(|id| !outdated.contains(id));
        self.nodes.push_back(table.id(slot));
    }

    /// Notes that a call has gone on from `node`.
    pub(super) fn touch(&mut self, node: NodeId) {
        if let Some(index) = self.nodes.iter().rposition(|&anchor| anchor == node) {
            self.nodes.remove(index);
            self.nodes.push_back(node);
        }
    }

    /// Forgets those that are no longer held or past the limit, and returns the slots of the rest.
    pub(super) fn prune<'a>(&'a mut self, table: &'a NodeTable) -> impl Iterator<Item = usize> + 'a {
        self.nodes.retain(|&id| table.slot(id).is_ok());
        self.nodes.drain(..self.nodes.len().saturating_sub(self.limit));
        self.nodes.iter().filter_map(|&id| table.slot(id).ok())
    }
}
