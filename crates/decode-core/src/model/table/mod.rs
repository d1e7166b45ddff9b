mod links;
mod prefix;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use self::links::Links;
pub use self::prefix::HeldPrefix;
use super::IdMap;
use crate::{Error, Limits, Node, NodeId, Result, Scope, TokenId};

/// The bookkeeping behind a [`Model`](crate::Model): it checks each call against the limits and gives every held
/// node a *slot*, a small number to index a cache with. The lowest free slot is used first.
///
/// Methods that take a slot panic if it was never given out.
#[derive(Clone, Debug)]
pub struct NodeTable {
    limits: Limits,
    slots: IdMap<usize>,
    entries: Vec<Entry>,
    free: BinaryHeap<Reverse<usize>>,
    links: Links,
    /// The slots that the last call added or freed.
    changed: Vec<usize>,
    kept: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    id: NodeId,
    token: TokenId,
    parent: Option<usize>,
    position: usize,
    scope: Scope,
    /// Set only during `retain`.
    is_tip: bool,
}

impl NodeTable {
    /// A table that holds nothing.
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            slots: IdMap::default(),
            entries: Vec::new(),
            free: BinaryHeap::new(),
            links: Links::default(),
            changed: Vec::new(),
            kept: Vec::new(),
        }
    }

    /// The limits that it enforces.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Adds `nodes` and returns their slots. After an error it is unchanged.
    pub fn extend(&mut self, nodes: &[Node]) -> Result<&[usize]> {
        self.check_size(nodes)?;
        self.changed.clear();
        let mut outcome = nodes.iter().try_for_each(|node| self.add(node));
        if outcome.is_ok() && self.leaves().len() > self.limits.tips {
            outcome = Err(Error::TooManyTips { needed: self.leaves().len(), limit: self.limits.tips });
        }
        if outcome.is_err() {
            self.undo(&nodes[..self.changed.len()]);
        }
        outcome.map(|()| &self.changed[..])
    }

    /// Like [`extend`](Self::extend), with no limit on their number or their depth. It is for the nodes of a
    /// [trained head](crate::Model::guess), which the caller [takes back](Self::undo) before it goes on.
    pub fn extend_past_limits(&mut self, nodes: &[Node]) -> Result<&[usize]> {
        let unlimited = Limits::new(self.limits.vocab_size);
        let limits = std::mem::replace(&mut self.limits, unlimited);
        let outcome = self.extend(nodes).map(drop);
        self.limits = limits;
        outcome.map(|()| &self.changed[..])
    }

    /// Takes back the `nodes` that were added last, when evaluating them has failed.
    pub fn undo(&mut self, nodes: &[Node]) {
        for node in nodes.iter().rev() {
            if let Some(&slot) = self.slots.get(&node.id())
                && self.children(Some(slot)).next().is_none()
            {
                self.remove_leaf(slot);
            }
        }
    }

    /// Drops all that is not on a path to a tip, and returns the freed slots, children before parents. The time it
    /// takes depends on the branches and on what is freed, not on the length of what is kept.
    pub fn retain(&mut self, tips: &[NodeId]) -> Result<&[usize]> {
        self.kept.clear();
        for &tip in tips {
            self.kept.push(self.slot(tip)?);
        }
        self.kept.iter().for_each(|&slot| self.entries[slot].is_tip = true);
        self.changed.clear();
        let mut leaf = 0;
        while let Some(&slot) = self.leaves().get(leaf) {
            if self.entries[slot].is_tip {
                leaf += 1;
            } else {
                self.changed.push(slot);
                self.remove_leaf(slot);
            }
        }
        self.kept.iter().for_each(|&slot| self.entries[slot].is_tip = false);
        Ok(&self.changed)
    }

    /// The number of nodes held.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether no node is held.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Whether `node` is held.
    pub fn holds(&self, node: NodeId) -> bool {
        self.slots.contains_key(&node)
    }

    /// The slot of a held node.
    pub fn slot(&self, node: NodeId) -> Result<usize> {
        self.slots.get(&node).copied().ok_or_else(|| Error::StaleNode { node })
    }

    /// The slots of the nodes without children.
    pub fn leaves(&self) -> &[usize] {
        self.links.leaves()
    }

    /// The id of the node in `slot`.
    pub fn id(&self, slot: usize) -> NodeId {
        self.entries[slot].id
    }

    /// The token of the node in `slot`.
    pub fn token(&self, slot: usize) -> TokenId {
        self.entries[slot].token
    }

    /// The slot of its parent.
    pub fn parent(&self, slot: usize) -> Option<usize> {
        self.entries[slot].parent
    }

    /// Its position in its sequence, from 0.
    pub fn position(&self, slot: usize) -> usize {
        self.entries[slot].position
    }

    /// The scope of its sequence.
    pub fn scope(&self, slot: usize) -> Scope {
        self.entries[slot].scope
    }

    /// `slot`, its parent's slot, and so on up to the start of the sequence.
    pub fn ancestry(&self, slot: usize) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(Some(slot), |&slot| self.entries[slot].parent)
    }

    /// Replaces `out` with the tokens from the start of the sequence down to `slot`.
    pub fn path(&self, slot: usize, out: &mut Vec<TokenId>) {
        out.clear();
        out.extend(self.ancestry(slot).map(|slot| self.token(slot)));
        out.reverse();
    }

    /// The slots of the children of the node in slot `parent`, or with none those of the nodes that start a sequence.
    pub fn children(&self, parent: Option<usize>) -> impl Iterator<Item = usize> + '_ {
        self.links.children(parent)
    }

    pub(crate) fn has_children(&self, node: NodeId) -> bool {
        self.slots.get(&node).is_some_and(|&slot| self.children(Some(slot)).next().is_some())
    }

    fn check_size(&self, nodes: &[Node]) -> Result<()> {
        let rows = nodes.iter().filter(|node| node.wants_row()).count();
        let Limits { nodes_per_call, rows_per_call, capacity, .. } = self.limits;
        for (what, count, limit) in [("nodes", nodes.len(), nodes_per_call), ("rows", rows, rows_per_call)] {
            if count > limit {
                return Err(Error::CallTooLarge { what, count, limit });
            }
        }
        let needed = self.len() + nodes.len();
        if needed > capacity {
            return Err(Error::CacheFull { needed, capacity });
        }
        Ok(())
    }

    fn add(&mut self, node: &Node) -> Result<()> {
        self.limits.check_tokens(&[node.token()])?;
        if self.holds(node.id()) {
            return Err(Error::DuplicateNode { node: node.id() });
        }
        let parent = node.parent().map(|parent| self.slot(parent)).transpose()?;
        let position = parent.map_or(0, |parent| self.position(parent) + 1);
        if position >= self.limits.context {
            return Err(Error::ContextExceeded { tokens: position + 1, context: self.limits.context });
        }
        let scope = match parent {
            Some(parent) => self.scope(parent),
            None => node.scope().unwrap_or_default(),
        };
        let entry = Entry { id: node.id(), token: node.token(), parent, position, scope, is_tip: false };
        let slot = self.free.pop().map_or(self.entries.len(), |Reverse(slot)| slot);
        match self.entries.get_mut(slot) {
            Some(freed) => *freed = entry,
            None => self.entries.push(entry),
        }
        self.links.add_leaf(slot, parent);
        self.slots.insert(node.id(), slot);
        self.changed.push(slot);
        Ok(())
    }

    fn remove_leaf(&mut self, slot: usize) {
        self.links.remove_leaf(slot, self.parent(slot));
        self.slots.remove(&self.entries[slot].id);
        self.free.push(Reverse(slot));
    }
}
