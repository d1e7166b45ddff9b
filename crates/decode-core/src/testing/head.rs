use std::fmt;

use crate::model::IdSet;
use crate::{Error, Guesses, Limits, Model, Node, NodeId, NodeTable, Result, RowQuery, Rows, TokenId};

/// Gives a model a head whose logits after a sequence are `script(sequence)`. It refuses a node whose parent's state a
/// real head would not have.
pub struct WithHead<M, F> {
    model: M,
    script: F,
    held: NodeTable,
    /// The nodes that a guess can follow.
    with_states: IdSet,
    guessed: Vec<Node>,
    levels: Vec<usize>,
}

impl<M: Model, F: FnMut(&[TokenId]) -> Vec<f32>> WithHead<M, F> {
    /// `model` must hold nothing yet.
    pub fn new(model: M, script: F) -> Self {
        let held = NodeTable::new(model.limits());
        Self { model, script, held, with_states: IdSet::default(), guessed: Vec::new(), levels: Vec::new() }
    }

    /// The number of nodes in each call to the head so far.
    pub fn levels(&self) -> &[usize] {
        &self.levels
    }

    fn drop_guesses(&mut self) {
        self.held.undo(&self.guessed);
        for node in self.guessed.drain(..) {
            self.with_states.remove(&node.id());
        }
    }
}

impl<M: Model, F: FnMut(&[TokenId]) -> Vec<f32>> Model for WithHead<M, F> {
    fn limits(&self) -> Limits {
        self.model.limits().has_head(true)
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        self.drop_guesses();
        let rows = self.model.extend(nodes)?;
        self.held.extend(nodes)?;
        self.with_states.extend(nodes.iter().filter(|node| node.wants_row()).map(Node::id));
        Ok(rows)
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        self.drop_guesses();
        self.model.retain(tips)?;
        self.with_states.clear();
        self.held.retain(tips).map(drop)
    }

    fn resume_point(&self, node: NodeId) -> Option<NodeId> {
        self.model.resume_point(node)
    }

    fn guess(&mut self, nodes: &[Node], count: usize) -> Result<Vec<Guesses>> {
        let has_state = |node: &&Node| node.parent().is_some_and(|parent| self.with_states.contains(&parent));
        if let Some(node) = nodes.iter().find(|node| !has_state(node)) {
            return Err(Error::CannotGuess { node: node.id() });
        }
        let slots = self.held.extend_past_limits(nodes)?.to_vec();
        self.guessed.extend(nodes);
        self.with_states.extend(nodes.iter().map(Node::id));
        self.levels.push(nodes.len());
        let mut path = Vec::new();
        let guesses = slots.into_iter().map(|slot| {
            self.held.path(slot, &mut path);
            RowQuery::new(0, count).answer(&(self.script)(&path)).logprobs().collect()
        });
        Ok(guesses.collect())
    }
}

impl<M: fmt::Debug, F> fmt::Debug for WithHead<M, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithHead").field("model", &self.model).finish_non_exhaustive()
    }
}
