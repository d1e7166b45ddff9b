use super::IdSet;
use crate::{Error, Node, NodeId, NodeTable, Result};

/// The nodes that a [recurrent model](crate::Model#models-that-cannot-go-on-from-every-node) has promised to go on
/// from. It works beside the model's [`NodeTable`].
#[derive(Clone, Debug, Default)]
pub struct ResumePoints(IdSet);

impl ResumePoints {
    /// Refuses `nodes` if one has a held parent that is no resume point. Call it before the table takes them.
    pub fn check(&self, table: &NodeTable, nodes: &[Node]) -> Result<()> {
        let mut parents = nodes.iter().filter_map(Node::parent);
        match parents.find(|&parent| table.holds(parent) && !self.contains(parent)) {
            Some(node) => Err(Error::CannotResume { node }),
            None => Ok(()),
        }
    }

    /// Adds those of a call's `nodes` that ask for a row, are anchors or have no child. Call it once the table has them.
    pub fn add(&mut self, table: &NodeTable, nodes: &[Node]) {
        let is_point = |node: &&Node| node.wants_row() || node.is_anchor() || !table.has_children(node.id());
        self.0.extend(nodes.iter().filter(is_point).map(Node::id));
    }

    /// Keeps only the resume points among `kept`: the tips of a `retain`, and the anchors that the model still has.
    pub fn retain(&mut self, kept: impl IntoIterator<Item = NodeId>) {
        self.0 = kept.into_iter().filter(|&node| self.contains(node)).collect();
    }

    /// Whether `node` is a resume point.
    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(&node)
    }

    /// The answer to [`Model::resume_point`](crate::Model::resume_point).
    pub fn nearest(&self, table: &NodeTable, node: NodeId) -> Option<NodeId> {
        table.ancestry(table.slot(node).ok()?).map(|slot| table.id(slot)).find(|&node| self.contains(node))
    }

    /// Each resume point, in no order.
    pub fn iter(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.0.iter().copied()
    }
}
