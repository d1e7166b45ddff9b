//! A request's tree as its strategy sees it.

use std::borrow::Cow;

use crate::Prompt;
use crate::{Error, Limits, Node, NodeId, NodeTable, Result, Scope, TokenId};

/// The model need not hold these nodes: a prompt may be cached under another request's, a pause drops them all, and a
/// recurrent model cannot go on from just any. Knowing their tokens, the decoder finds or evaluates a stand-in, so the
/// strategy never notices.
#[derive(Debug)]
pub(super) struct Paths {
    /// The strategy's evaluated nodes, below `base`.
    table: NodeTable,
    /// Stands for all of the prompt but its last token, unless there is no other. No model ever sees it.
    base: Option<NodeId>,
}

impl Paths {
    /// The paths of a new request, and its root.
    pub(super) fn new(prompt: &Prompt) -> Result<(Self, Node)> {
        let (&last, before) = prompt.tokens.split_last().ok_or(Error::EmptyPrompt)?;
        let base = before.last().map(|&token| Node::new(token, None).with_scope(prompt.scope));
        let mut table = NodeTable::new(Limits::new(usize::MAX));
        table.extend(base.as_slice())?;
        let base = base.as_ref().map(Node::id);
        let root = Node::new(last, base).with_scope(prompt.scope).with_anchor(prompt.has_anchor(prompt.tokens.len()));
        Ok((Self { table, base }, root))
    }

    pub(super) fn base(&self) -> Option<NodeId> {
        self.base
    }

    /// The number of nodes that the strategy has had evaluated and still needs.
    pub(super) fn len(&self) -> usize {
        self.table.len().saturating_sub(usize::from(self.base.is_some()))
    }

    pub(super) fn record(&mut self, evaluated: &[Node]) -> Result<()> {
        self.table.extend(evaluated).map(drop)
    }

    /// Replaces `parents` with the earlier nodes that the `next` ones grow from, and forgets all other paths.
    pub(super) fn keep_parents(&mut self, next: &[Node], parents: &mut Vec<NodeId>) -> Result<()> {
        parents.clear();
        parents.extend(next.iter().filter_map(Node::parent).filter(|&parent| self.table.holds(parent)));
        parents.sort_unstable();
        parents.dedup();
        if !parents.is_empty() {
            self.table.retain(parents)?;
        }
        Ok(())
    }

    /// The whole sequence that ends in `node`, and its scope.
    pub(super) fn sequence<'a>(&self, prompt: &'a Prompt, node: NodeId) -> Result<(Scope, Cow<'a, [TokenId]>)> {
        let before_root = &prompt.tokens[..prompt.tokens.len() - 1];
        if Some(node) == self.base {
            return Ok((prompt.scope, Cow::Borrowed(before_root)));
        }
        let (slot, mut tokens) = (self.table.slot(node)?, Vec::new());
        self.table.path(slot, &mut tokens);
        if self.table.ancestry(slot).last().map(|first| self.table.id(first)) == self.base {
            tokens.splice(..1, before_root.iter().copied());
        }
        Ok((self.table.scope(slot), Cow::Owned(tokens)))
    }
}
