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

/// Keeps sequences apart: those of different scopes share no cached prefix, even if their tokens are the same.
///
/// Use one for each tenant of a server, or for each audio clip of an encoder-decoder. The default is `Scope::new(0)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope(u64);

impl Scope {
    /// The scope with this number.
    pub fn new(number: u64) -> Self {
        Self(number)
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
    is_anchor: bool,
    scope: Scope,
}

impl Node {
    /// A node with a new id that asks for its row of logits. With no parent, it starts a sequence.
    pub fn new(token: TokenId, parent: Option<NodeId>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = NodeId(NEXT.fetch_add(1, Ordering::Relaxed));
        Self { id, token, parent, wants_row: true, is_anchor: false, scope: Scope::default() }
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

    /// Says whether the model should stay able to [go on](crate::Model::resume_point) from this node once it has
    /// children. A model that can go on from every node ignores it. The default is false.
    #[must_use]
    pub fn with_anchor(self, is_anchor: bool) -> Self {
        Self { is_anchor, ..self }
    }

    /// Sets the scope of the sequence that this node starts. A node with a parent is in its parent's scope.
    #[must_use]
    pub fn with_scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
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

    /// The scope of the sequence that it starts, if it starts one. [`NodeTable::scope`](crate::NodeTable::scope) knows
    /// that of any held node.
    pub fn scope(&self) -> Option<Scope> {
        self.parent.is_none().then_some(self.scope)
    }

    /// Whether the logits after it are wanted.
    pub fn wants_row(&self) -> bool {
        self.wants_row
    }

    /// Whether a later sequence is likely to branch off after it.
    pub fn is_anchor(&self) -> bool {
        self.is_anchor
    }
}
