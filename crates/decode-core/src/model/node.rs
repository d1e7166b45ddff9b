use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::TokenId;

/// Names one [`Node`]. No id is ever given out twice, so a stale one cannot be mistaken for another node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u64);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {}", self.0)
    }
}

/// A token for a model to evaluate, and the node that it follows.
///
/// It has its id from the start, so a tree can be planned whole and then evaluated in any number of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    id: NodeId,
    token: TokenId,
    parent: Option<NodeId>,
    wants_row: bool,
}

impl Node {
    /// A node with a new id that asks for its row of logits. With no parent, it starts a sequence.
    pub fn new(token: TokenId, parent: Option<NodeId>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NodeId(NEXT.fetch_add(1, Ordering::Relaxed)), token, parent, wants_row: true }
    }

    /// One node per token, each following the one before. Only the last asks for a row.
    pub fn chain(tokens: &[TokenId], mut parent: Option<NodeId>) -> Vec<Self> {
        let link = |(index, &token)| {
            let node = Self { wants_row: index + 1 == tokens.len(), ..Self::new(token, parent) };
            parent = Some(node.id);
            node
        };
        tokens.iter().enumerate().map(link).collect()
    }

    /// Says whether the node asks for its row of logits.
    #[must_use]
    pub fn with_row(self, wants_row: bool) -> Self {
        Self { wants_row, ..self }
    }

    /// The same node after another parent, whose path must hold the same tokens.
    pub(crate) fn with_parent(self, parent: NodeId) -> Self {
        Self { parent: Some(parent), ..self }
    }

    /// The name by which children and [`retain`](crate::Model::retain) refer to it.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// The token to evaluate.
    pub fn token(&self) -> TokenId {
        self.token
    }

    /// The node that it follows.
    pub fn parent(&self) -> Option<NodeId> {
        self.parent
    }

    /// Whether the logits after it are wanted.
    pub fn wants_row(&self) -> bool {
        self.wants_row
    }
}
