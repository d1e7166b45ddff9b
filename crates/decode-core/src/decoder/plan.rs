//! The nodes of one step, while they are being gathered.

use crate::model::IdMap;
use crate::{HeldPrefix, Model, Node, NodeId, NodeTable, Result, Scope, TokenId};

/// A step may be cut into calls anywhere, and a request may come back to a node in a later step. So a node without a
/// row becomes an anchor as soon as it has a child and any second use.
#[derive(Debug, Default)]
pub(super) struct Plan {
    nodes: Vec<Node>,
    places: IdMap<usize>,
    uses: Vec<Uses>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Uses {
    has_child: bool,
    is_claimed: bool,
}

impl Plan {
    pub(super) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub(super) fn clear(&mut self) {
        self.nodes.clear();
        self.places.clear();
        self.uses.clear();
    }

    /// Adds `nodes` to the plan and to what is `held`, or after an error to neither.
    pub(super) fn add(&mut self, held: &mut NodeTable, nodes: &[Node]) -> Result<()> {
        held.extend(nodes)?;
        for &node in nodes {
            if let Some(&parent) = node.parent().and_then(|parent| self.places.get(&parent)) {
                let Uses { has_child, is_claimed } = self.uses[parent];
                self.uses[parent].has_child = true;
                if has_child || is_claimed {
                    self.keep_resumable(parent);
                }
            }
            self.places.insert(node.id(), self.nodes.len());
            self.nodes.push(node);
            self.uses.push(Uses::default());
        }
        Ok(())
    }

    /// Says that a request will go on from `node` in a later step.
    pub(super) fn claim(&mut self, node: NodeId) {
        let Some(&place) = self.places.get(&node) else { return };
        self.uses[place].is_claimed = true;
        if self.uses[place].has_child {
            self.keep_resumable(place);
        }
    }

    /// Makes anchors of the planned nodes that end these `counts` of tokens on the path to `node`.
    pub(super) fn anchor_path(&mut self, held: &NodeTable, node: NodeId, counts: &[usize]) -> Result<()> {
        for slot in held.ancestry(held.slot(node)?) {
            let Some(&place) = self.places.get(&held.id(slot)) else { break };
            if counts.binary_search(&(held.position(slot) + 1)).is_ok() {
                self.nodes[place] = self.nodes[place].with_anchor(true);
            }
        }
        Ok(())
    }

    /// Where `tokens` can go on from: a planned node, or a resume point of the model's.
    pub(super) fn find_prefix(
        &self,
        held: &NodeTable,
        model: &dyn Model,
        scope: Scope,
        tokens: &[TokenId],
    ) -> HeldPrefix {
        let resume_point = |node| if self.places.contains_key(&node) { Some(node) } else { model.resume_point(node) };
        held.find_prefix(scope, tokens, resume_point)
    }

    fn keep_resumable(&mut self, place: usize) {
        let node = &mut self.nodes[place];
        *node = node.with_anchor(node.is_anchor() || !node.wants_row());
    }
}
