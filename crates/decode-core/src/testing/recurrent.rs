use std::collections::VecDeque;

use crate::model::IdSet;
use crate::{Error, Limits, Model, Node, NodeId, NodeTable, Result, Rows};

/// Wraps a model so that it keeps the promise of a [recurrent one](Model#models-that-cannot-go-on-from-every-node) and
/// no more. What runs on this runs on any such model.
#[derive(Debug)]
pub struct RecurrentModel<M> {
    model: M,
    table: NodeTable,
    /// The resume points that last only until the next `retain`, unless they are its tips.
    points: IdSet,
    /// Oldest first.
    anchors: VecDeque<NodeId>,
    most_anchors: usize,
}

impl<M: Model> RecurrentModel<M> {
    /// Each `retain` keeps at most this many `anchors`.
    pub fn new(model: M, anchors: usize) -> Self {
        let table = NodeTable::new(model.limits());
        Self { model, table, points: IdSet::default(), anchors: VecDeque::new(), most_anchors: anchors }
    }

    /// The wrapped model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// How many nodes it can go on from, each of which costs a real model a state.
    pub fn states(&self) -> usize {
        self.points.len()
    }
}

impl<M: Model> Model for RecurrentModel<M> {
    fn limits(&self) -> Limits {
        self.table.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        let parents = || nodes.iter().filter_map(Node::parent);
        if let Some(node) = parents().find(|parent| self.table.holds(*parent) && !self.points.contains(parent)) {
            return Err(Error::CannotResume { node });
        }
        self.table.extend(nodes)?;
        let rows = self.model.extend(nodes).inspect_err(|_| self.table.undo(nodes))?;
        let is_point = |node: &&Node| node.wants_row() || node.is_anchor() || !self.table.has_children(node.id());
        self.points.extend(nodes.iter().filter(is_point).map(Node::id));
        self.anchors.extend(nodes.iter().filter(|node| node.is_anchor()).map(Node::id));
        Ok(rows)
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        self.table.retain(tips)?;
        self.anchors.retain(|&anchor| self.table.holds(anchor));
        self.anchors.drain(..self.anchors.len().saturating_sub(self.most_anchors));
        self.points = tips.iter().filter(|tip| self.points.contains(tip)).chain(&self.anchors).copied().collect();
        self.model.retain(tips)
    }

    fn resume_point(&self, node: NodeId) -> Option<NodeId> {
        let mut path = self.table.ancestry(self.table.slot(node).ok()?).map(|slot| self.table.id(slot));
        path.find(|node| self.points.contains(node))
    }
}
