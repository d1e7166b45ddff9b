use std::collections::VecDeque;

use crate::{Limits, Model, Node, NodeId, NodeTable, Result, ResumePoints, Rows};

/// Wraps a model so that it keeps the promise of a [recurrent one](Model#models-that-cannot-go-on-from-every-node) and
/// no more. What runs on this runs on any such model.
#[derive(Debug)]
pub struct RecurrentModel<M> {
    model: M,
    table: NodeTable,
    points: ResumePoints,
    /// Oldest first.
    anchors: VecDeque<NodeId>,
    most_anchors: usize,
}

impl<M: Model> RecurrentModel<M> {
    /// Each `retain` keeps at most this many `anchors`.
    pub fn new(model: M, anchors: usize) -> Self {
        let table = NodeTable::new(model.limits());
        Self { model, table, points: ResumePoints::default(), anchors: VecDeque::new(), most_anchors: anchors }
    }

    /// The wrapped model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// How many nodes it can go on from, each of which costs a real model a state.
    pub fn states(&self) -> usize {
        self.points.iter().count()
    }
}

impl<M: Model> Model for RecurrentModel<M> {
    fn limits(&self) -> Limits {
        self.table.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        self.points.check(&self.table, nodes)?;
        self.table.extend(nodes)?;
        let rows = self.model.extend(nodes).inspect_err(|_| self.table.undo(nodes))?;
        self.points.add(&self.table, nodes);
        self.anchors.extend(nodes.iter().filter(|node| node.is_anchor()).map(Node::id));
        Ok(rows)
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        self.table.retain(tips)?;
        self.anchors.retain(|&anchor| self.table.holds(anchor));
        self.anchors.drain(..self.anchors.len().saturating_sub(self.most_anchors));
        self.points.retain(tips.iter().chain(&self.anchors).copied());
        self.model.retain(tips)
    }

    fn resume_point(&self, node: NodeId) -> Option<NodeId> {
        self.points.nearest(&self.table, node)
    }
}
