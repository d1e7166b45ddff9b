//! Finds how much of a sequence is held already.

use super::NodeTable;
use crate::{NodeId, Scope, TokenId};

/// The part of a sequence that need not be evaluated again. See [`NodeTable::find_prefix`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeldPrefix {
    /// The node to go on from, unless the sequence must start afresh.
    pub node: Option<NodeId>,
    /// The number of tokens up to and including that node.
    pub len: usize,
    /// The number of tokens that are held. If that is more than `len`, the sequence leaves a held path at a place that
    /// the model cannot go on from, which is a good place for an [anchor](crate::Node::with_anchor).
    pub matched: usize,
}

impl NodeTable {
    /// The longest beginning of `tokens` that is held in `scope` and that a model with this
    /// [`resume_point`](crate::Model::resume_point) can go on from. Its time depends on what matches and on the branches
    /// off that, not on all that is held.
    pub fn find_prefix(
        &self,
        scope: Scope,
        tokens: &[TokenId],
        resume_point: impl Fn(NodeId) -> Option<NodeId>,
    ) -> HeldPrefix {
        let mut best = HeldPrefix::default();
        self.visit_matches(scope, tokens, |slot, goes_on| {
            if goes_on {
                return;
            }
            best.matched = best.matched.max(self.position(slot) + 1);
            if let Some(point) = resume_point(self.id(slot)).and_then(|point| self.slot(point).ok()) {
                // Of equal paths the newest is taken, so that a sequence stays on the one that it is growing.
                (best.len, best.node) = (best.len, best.node).max((self.position(point) + 1, Some(self.id(point))));
            }
        });
        best
    }

    /// Visits the slot of each node whose path `tokens` begins with, and says whether that holds of a child too. The
    /// same tokens can be held more than once.
    pub(crate) fn visit_matches(&self, scope: Scope, tokens: &[TokenId], mut visit: impl FnMut(usize, bool)) {
        let matches = |&slot: &usize| tokens.get(self.position(slot)) == Some(&self.token(slot));
        let mut open: Vec<_> = self.children(None).filter(|&root| self.scope(root) == scope).filter(matches).collect();
        while let Some(slot) = open.pop() {
            let others = open.len();
            open.extend(self.children(Some(slot)).filter(matches));
            visit(slot, open.len() > others);
        }
    }

    /// The number of nodes on the paths to those of `tips` that are held.
    pub(crate) fn count_on_paths(&self, tips: impl Iterator<Item = NodeId>) -> usize {
        let mut is_counted = vec![false; self.entries.len()];
        let count_new =
            |tip| self.ancestry(tip).take_while(|&slot| !std::mem::replace(&mut is_counted[slot], true)).count();
        tips.filter_map(|tip| self.slot(tip).ok()).map(count_new).sum()
    }
}
