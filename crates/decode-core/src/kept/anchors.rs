//! The nodes inside paths from which a later request can go on.

use std::collections::{HashSet, VecDeque};

use crate::{NodeId, NodeTable};

/// The first anchors of a path are those that other chats share: where system turns part, and where one ends.
const SHARED: usize = 2;

#[derive(Debug)]
pub(super) struct Anchors {
    /// The least recently used comes first.
    nodes: VecDeque<NodeId>,
    pub(super) limit: usize,
}

impl Anchors {
    pub(super) fn new(limit: usize) -> Self {
        Self { nodes: VecDeque::new(), limit }
    }

    /// A new anchor shows that its path is in use, so those above it count as used too. A template may go back to any of
    /// them, and least likely to those of the oldest turns.
    pub(super) fn add(&mut self, table: &NodeTable, slot: usize) {
        let known: HashSet<NodeId> = self.nodes.iter().copied().collect();
        let mut above: Vec<NodeId> =
            table.ancestry(slot).map(|slot| table.id(slot)).filter(|id| known.contains(id)).collect();
        above.reverse();
        let (shared, turns) = above.split_at(SHARED.min(above.len()));
        self.nodes.retain(|id| !above.contains(id));
        self.nodes.extend(turns.iter().chain(shared).copied().chain([table.id(slot)]));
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
