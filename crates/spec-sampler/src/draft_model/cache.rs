//! The draft model's cache, which the drafters of several requests share.

use std::collections::HashMap;
use std::time::Duration;

use decode_core::{History, Limits, Model, Node, NodeId, NodeTable, Result, Rows, Scope, Stopwatch, TokenId};

/// How long a drafter that is in a hurry may go on catching up. Every running answer waits meanwhile.
const PATIENCE: Duration = Duration::from_millis(50);
/// The tokens of its first call. Each further call takes twice as many, so the last at most doubles the time.
const FIRST_PIECE: usize = 16;

/// A drafter, as the cache knows it.
#[derive(Clone, Copy, Debug)]
pub(super) struct User {
    pub(super) id: u64,
    pub(super) scope: Scope,
}

pub(super) struct SharedCache<M> {
    model: M,
    pub(super) limits: Limits,
    held: NodeTable,
    /// The nodes that each drafter evaluated last.
    tips: HashMap<u64, Vec<NodeId>>,
}

impl<M> SharedCache<M> {
    /// Lets a drafter's nodes go. They stay until the next draft, which may share their prefix.
    pub(super) fn leave(&mut self, user: User) {
        self.tips.remove(&user.id);
    }
}

impl<M: Model> SharedCache<M> {
    pub(super) fn new(model: M) -> Self {
        let limits = model.limits();
        Self { model, limits, held: NodeTable::new(limits), tips: HashMap::new() }
    }

    /// How many guesses deep a draft after `context` tokens can go.
    pub(super) fn room(&self, context: usize) -> usize {
        let longest = self.limits.context.min(self.limits.capacity);
        if context == 0 { 0 } else { longest.saturating_sub(context - 1) }
    }

    /// Evaluates what is missing of `history` but for its last few tokens. Returns those as nodes, the last of which
    /// asks for a row. `spare` more nodes will then fit.
    pub(super) fn catch_up(&mut self, user: User, history: History<'_>, spare: usize) -> Result<Vec<Node>> {
        let mut nodes = self.missing(user, history, spare)?;
        let per_call = self.limits.nodes_per_call.max(1);
        while nodes.len() > per_call {
            self.extend(user, &nodes[..per_call])?;
            nodes.drain(..per_call);
        }
        Ok(nodes)
    }

    /// Like `catch_up`, but returns no nodes if that takes long. The next try goes on from where this one stopped.
    pub(super) fn catch_up_briefly(&mut self, user: User, history: History<'_>, spare: usize) -> Result<Vec<Node>> {
        let (mut nodes, clock) = (self.missing(user, history, spare)?, Stopwatch::start());
        let per_call = self.limits.nodes_per_call.max(1);
        let mut piece = FIRST_PIECE.min(per_call);
        while nodes.len() > piece {
            self.extend(user, &nodes[..piece])?;
            if clock.elapsed() > PATIENCE {
                return Ok(Vec::new());
            }
            nodes.drain(..piece);
            piece = piece.saturating_mul(2).min(per_call);
        }
        Ok(nodes)
    }

    /// Drops the drafter's stale guesses, makes room, and returns the nodes that are missing of `history`.
    fn missing(&mut self, user: User, history: History<'_>, spare: usize) -> Result<Vec<Node>> {
        // The target's rows may be wider than ours. Any stand-in will do, as a draft cannot change the output.
        let known = |&token: &TokenId| if (token as usize) < self.limits.vocab_size { token } else { 0 };
        let context: Vec<_> = history.tokens().iter().map(known).collect();
        let held =
            self.held.find_prefix(user.scope, &context[..context.len() - 1], |node| self.model.resume_point(node));
        let (tip, cached) = (held.node, held.len);
        self.tips.insert(user.id, tip.into_iter().collect());
        self.retain()?;
        let needed = self.held.len().saturating_add(context.len() - cached + spare);
        if needed > self.limits.capacity || self.held.leaves().len() + spare > self.limits.tips {
            // The other drafters will have to evaluate their contexts again.
            self.tips.retain(|&id, _| id == user.id);
            self.retain()?;
        }
        let mut nodes = Node::chain(&context[cached..], tip);
        for (node, count) in nodes.iter_mut().zip(cached + 1..) {
            // Other samples of the prompt branch off at its end, and other chats where this one has left a held path.
            *node = node.with_scope(user.scope).with_anchor(count == history.prompt().len() || count == held.matched);
        }
        Ok(nodes)
    }

    pub(super) fn extend(&mut self, user: User, nodes: &[Node]) -> Result<&mut dyn Rows> {
        self.held.extend(nodes)?;
        match self.model.extend(nodes) {
            Ok(rows) => {
                let tips = nodes.iter().filter(|node| node.wants_row()).chain(nodes.last());
                self.tips.entry(user.id).or_default().extend(tips.map(Node::id));
                Ok(rows)
            }
            Err(error) => {
                // The next `retain` then clears the model, whatever state it is in.
                self.held = NodeTable::new(self.limits);
                self.tips.clear();
                Err(error)
            }
        }
    }

    fn retain(&mut self) -> Result<()> {
        let tips: Vec<_> = self.tips.values().flatten().copied().collect();
        self.held.retain(&tips)?;
        self.model.retain(&tips)
    }
}
