//! One request's progress through its prompt and its strategy.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::RequestId;
use crate::{Error, Limits, Node, NodeId, NodeTable, Output, Result, Start, Stats, Strategy, TokenId};

#[derive(Debug)]
pub(super) struct Request<S> {
    pub(super) id: RequestId,
    pub(super) strategy: S,
    tokens: Vec<TokenId>,
    /// The prompt's nodes that were not cached, without the last, which is the strategy's root.
    prompt: Vec<Node>,
    /// How many of those are evaluated.
    evaluated: usize,
    /// The last cached node of the prompt.
    cached: Option<NodeId>,
    /// What this step holds of it.
    pub(super) turn: Turn,
    pub(super) failure: Option<Error>,
    submitted: Instant,
    first_logits: Option<Duration>,
    stats: Stats,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Turn {
    /// Prompt nodes that need no evaluating, as a request before this one has just planned the same.
    shared_nodes: usize,
    prompt_nodes: usize,
    /// The strategy's rows among the step's, if its nodes are in the step.
    pub(super) rows: Option<Range<usize>>,
}

impl<S: Strategy> Request<S> {
    pub(super) fn new(
        id: RequestId,
        prompt: &[TokenId],
        mut strategy: S,
        held: &NodeTable,
        limits: Limits,
    ) -> Result<Self> {
        let submitted = Instant::now();
        let (_, before_last) = prompt.split_last().ok_or(Error::EmptyPrompt)?;
        let context = limits.context.min(limits.capacity);
        if prompt.len() > context {
            return Err(Error::ContextExceeded { tokens: prompt.len(), context });
        }
        limits.check_tokens(prompt)?;
        // The last token is evaluated even if it is held, as its logits were not kept.
        let (cached, cached_tokens) = held.longest_prefix(before_last).map_or((None, 0), |(id, len)| (Some(id), len));
        let mut nodes = Node::chain(&prompt[cached_tokens..], cached);
        let root = nodes.pop().ok_or(Error::EmptyPrompt)?;
        strategy.start(Start::new(prompt, root, limits.context(context)))?;
        Ok(Self {
            id,
            strategy,
            tokens: prompt.to_vec(),
            prompt: nodes,
            evaluated: 0,
            cached,
            turn: Turn::default(),
            failure: None,
            submitted,
            first_logits: None,
            stats: Stats { prompt_tokens: prompt.len(), cached_tokens, ..Stats::default() },
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        self.failure.is_some() || self.strategy.nodes().is_empty()
    }

    /// Appends this step's nodes: up to `prompt_budget` of the prompt, and the strategy's if that completes it.
    pub(super) fn plan(&mut self, held: &NodeTable, prompt_budget: &mut usize, nodes: &mut Vec<Node>) {
        let shared = (*prompt_budget > 0).then(|| self.newly_shared(held)).flatten();
        let shared_nodes = shared.map_or(0, |(_, count)| count);
        let pending = &self.prompt[self.evaluated + shared_nodes..];
        let needed = pending.len() + usize::from(self.first_logits.is_none());
        let granted = needed.min(*prompt_budget);
        *prompt_budget -= granted;
        self.turn = Turn { shared_nodes, prompt_nodes: granted.min(pending.len()), rows: None };
        let first = nodes.len();
        nodes.extend(&pending[..self.turn.prompt_nodes]);
        if let Some((parent, _)) = shared {
            nodes[first] = nodes[first].with_parent(parent);
        }
        if granted == needed {
            let first = super::calls::row_count(nodes);
            self.turn.rows = Some(first..first + super::calls::row_count(self.strategy.nodes()));
            nodes.extend(self.strategy.nodes());
        }
    }

    /// The held node that the prompt can start from instead, if that saves some of its nodes, and how many. Its last
    /// node is always its own, since the strategy's root refers to it.
    fn newly_shared(&self, held: &NodeTable) -> Option<(NodeId, usize)> {
        let (cached, shareable) = (self.stats.cached_tokens, self.prompt.len().checked_sub(1)?);
        let longest = (self.evaluated == 0).then(|| held.longest_prefix(&self.tokens[..cached + shareable]))?;
        longest.filter(|&(_, len)| len > cached).map(|(node, len)| (node, len - cached))
    }

    /// Notes that the planned nodes are evaluated, and returns the time since the request was submitted.
    pub(super) fn evaluated(&mut self, calls: usize) -> Duration {
        let elapsed = self.submitted.elapsed();
        self.evaluated += self.turn.shared_nodes + self.turn.prompt_nodes;
        self.stats.cached_tokens += self.turn.shared_nodes;
        if self.turn.prompt_nodes > 0 || self.turn.rows.is_some() {
            self.stats.model_calls += calls;
        }
        if self.turn.rows.is_some() {
            self.first_logits.get_or_insert(elapsed);
        }
        elapsed
    }

    /// Appends the held nodes that it will grow from.
    pub(super) fn tips(&self, held: &NodeTable, tips: &mut Vec<NodeId>) {
        let parents = self.strategy.nodes().iter().filter_map(Node::parent);
        tips.extend(parents.filter(|&parent| held.slot(parent).is_ok()).chain(self.prompt_tip()));
    }

    /// The node to remember it by, once it has ended or been abandoned.
    pub(super) fn last_tip(&self, held: &NodeTable) -> Option<NodeId> {
        self.strategy.tip().into_iter().chain(self.prompt_tip()).find(|&tip| held.slot(tip).is_ok())
    }

    fn prompt_tip(&self) -> Option<NodeId> {
        self.prompt[..self.evaluated].last().map(Node::id).or(self.cached)
    }

    pub(super) fn finish(mut self) -> Result<Output> {
        if let Some(error) = self.failure {
            return Err(error);
        }
        let mut output = self.strategy.finish()?;
        let total = self.submitted.elapsed();
        let prefill = self.first_logits.unwrap_or(total);
        let generated_tokens = output.sequences.iter().map(|sequence| sequence.tokens.len()).max().unwrap_or(0);
        let drafts = output.stats.drafts.take();
        output.stats = Stats { generated_tokens, prefill, decode: total - prefill, drafts, ..self.stats };
        Ok(output)
    }
}
