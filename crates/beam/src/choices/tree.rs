//! The choices' prefixes, each held once, with what the model said after them.

use std::collections::HashMap;

use decode_core::{BestLogits, Error, NodeId, Result, TokenId};

/// The index of the empty prefix.
pub(super) const ROOT: usize = 0;

/// The first tokens of one or more choices.
#[derive(Debug, Default)]
pub(super) struct Prefix {
    /// Its last token. The root has none, and is its own parent.
    pub(super) token: TokenId,
    pub(super) parent: usize,
    pub(super) len: usize,
    children: Vec<usize>,
    /// Whether it is a whole choice, after which an end token comes.
    is_closed: bool,
    /// The node that evaluates it, once planned.
    pub(super) node: Option<NodeId>,
    /// The log-probability of its last token, once its parent's row has been read.
    pub(super) logprob: Option<f32>,
    /// The likeliest end token and its log-probability, once the row of a closed prefix has been read.
    pub(super) ending: Option<(TokenId, f32)>,
    /// The likeliest tokens after it.
    pub(super) top: Vec<(TokenId, f32)>,
}

impl Prefix {
    /// Whether any token comes after it.
    pub(super) fn needs_row(&self) -> bool {
        self.is_closed || !self.children.is_empty()
    }
}

/// The tokens of a choice that the stop rules let through.
pub(super) struct Path<'a> {
    pub(super) tokens: &'a [TokenId],
    pub(super) is_closed: bool,
}

#[derive(Debug, Default)]
pub(super) struct PrefixTree {
    /// Depth first. So the parent of any prefix from some index on is there too, or is an ancestor of the first, and a
    /// model that keeps that one path can evaluate all the rest.
    pub(super) prefixes: Vec<Prefix>,
    /// Where each choice ends.
    ends: Vec<usize>,
}

impl PrefixTree {
    pub(super) fn new(paths: &[Path<'_>]) -> Self {
        let mut order: Vec<usize> = (0..paths.len()).collect();
        order.sort_unstable_by_key(|&choice| paths[choice].tokens);
        let mut tree = Self { prefixes: vec![Prefix::default()], ends: vec![ROOT; paths.len()] };
        for choice in order {
            let mut end = ROOT;
            for &token in paths[choice].tokens {
                end = tree.last_child(end, token);
            }
            tree.prefixes[end].is_closed |= paths[choice].is_closed;
            tree.ends[choice] = end;
        }
        tree
    }

    /// The tokens that can come after the prefix at `index`.
    pub(super) fn next_tokens(&self, index: usize, end_tokens: &[TokenId]) -> Vec<TokenId> {
        let prefix = &self.prefixes[index];
        let mut tokens: Vec<_> = prefix.children.iter().map(|&child| self.prefixes[child].token).collect();
        if prefix.is_closed {
            tokens.extend(end_tokens);
        }
        tokens
    }

    /// Whether the prefix at `index`, whose row is still to be read, forks into a child after `last` that needs a row.
    pub(super) fn branches_after(&self, index: usize, last: usize) -> bool {
        let children = self.prefixes[index].children.iter().filter(|&&child| self.prefixes[child].needs_row());
        children.skip(1).any(|&child| child > last)
    }

    /// Notes the logits of those tokens.
    pub(super) fn read(&mut self, index: usize, next: &BestLogits, end_tokens: &[TokenId]) -> Result<()> {
        let softmax = next.softmax();
        if softmax.log_sum_exp() == f32::NEG_INFINITY {
            return Err(Error::NothingToPick);
        }
        let logits: HashMap<_, _> = next.tokens().iter().copied().collect();
        let logit = |token: TokenId| logits.get(&token).copied().unwrap_or(f32::NEG_INFINITY);
        for child in std::mem::take(&mut self.prefixes[index].children) {
            let child = &mut self.prefixes[child];
            child.logprob = Some(softmax.of(logit(child.token)));
        }
        let prefix = &mut self.prefixes[index];
        if prefix.is_closed {
            let best = end_tokens.iter().copied().reduce(|best, end| if logit(end) > logit(best) { end } else { best });
            prefix.ending = best.map(|end| (end, softmax.of(logit(end))));
        }
        Ok(())
    }

    /// The prefixes of `choice`, from the empty one on.
    pub(super) fn path(&self, choice: usize) -> Vec<&Prefix> {
        let parent = |&index: &usize| (index != ROOT).then(|| self.prefixes[index].parent);
        let indices = std::iter::successors(Some(self.ends[choice]), parent);
        let mut path: Vec<_> = indices.map(|index| &self.prefixes[index]).collect();
        path.reverse();
        path
    }

    /// The child of `parent` for `token`, which is added if need be. Paths come sorted, so it can only be the last.
    fn last_child(&mut self, parent: usize, token: TokenId) -> usize {
        match self.prefixes[parent].children.last() {
            Some(&child) if self.prefixes[child].token == token => child,
            _ => {
                let (child, len) = (self.prefixes.len(), self.prefixes[parent].len + 1);
                self.prefixes.push(Prefix { token, parent, len, ..Prefix::default() });
                self.prefixes[parent].children.push(child);
                child
            }
        }
    }
}
