//! One request's progress through its prompt and its strategy.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::ops::Range;
use std::time::Duration;

use super::calls;
use super::update::Sent;
use super::{Prompt, RequestId, Update};
use crate::model::Share;
use crate::{
    Error, FinishReason, Limits, Node, NodeId, NodeTable, Output, Result, RowQuery, Rows, Start, Stats, Step,
    Stopwatch, Strategy, TokenId,
};

/// The most prompt tokens to score in one step. Their rows take 64 MiB on the largest vocabularies.
const SCORED_CHUNK: usize = 64;

#[derive(Debug)]
pub(super) struct QueuedRequest<S> {
    pub(super) id: RequestId,
    pub(super) strategy: S,
    pub(super) prompt: Prompt,
    /// A waiting request holds no nodes and takes no part in steps.
    pub(super) is_waiting: bool,
    pub(super) turn: Turn,
    pub(super) failure: Option<Error>,
    /// What the model must evaluate before the strategy's nodes, parents first: the prompt up to the strategy's root,
    /// and after a pause all that the model has dropped.
    pending: VecDeque<Node>,
    /// The last node of the prompt that was evaluated or found in the cache.
    prompt_tip: Option<NodeId>,
    prompt_logprobs: Vec<f32>,
    sent: Sent,
    clock: Stopwatch,
    first_logits: Option<Duration>,
    stats: Stats,
}

/// A request's part in one step.
#[derive(Clone, Debug, Default)]
pub(super) struct Turn {
    /// Its nodes among the step's: some pending ones, and then perhaps the strategy's.
    pub(super) nodes: Range<usize>,
    /// How many rows they ask for.
    pub(super) rows: usize,
    /// How many of the nodes are pending ones.
    pub(super) prompt_nodes: usize,
    /// How many rows those ask for.
    scored: usize,
    /// How many pending nodes the turn deals with, those that the model already holds included.
    passed: usize,
}

impl<S: Strategy> QueuedRequest<S> {
    /// Checks the request and starts its strategy. Unless it has to wait, it starts from what is `held`.
    pub(super) fn new(
        id: RequestId,
        prompt: Prompt,
        mut strategy: S,
        is_waiting: bool,
        held: &NodeTable,
        limits: Limits,
    ) -> Result<Self> {
        let clock = Stopwatch::start();
        let tokens = &prompt.tokens[..];
        let (_, before_last) = tokens.split_last().ok_or(Error::EmptyPrompt)?;
        let context = limits.context.min(limits.capacity);
        if tokens.len() > context {
            return Err(Error::ContextExceeded { tokens: tokens.len(), context });
        }
        limits.check_tokens(tokens)?;

        // The last token is evaluated even if it is held, as its logits were not kept.
        let may_start_from_cache = !is_waiting && !prompt.wants_logprobs;
        let cached = if may_start_from_cache { held.longest_prefix_in(prompt.scope, before_last) } else { None };
        let (prompt_tip, cached_tokens) = match cached {
            Some((node, len)) => (Some(node), len),
            None => (None, 0),
        };
        let chain = Node::chain(&tokens[cached_tokens..], prompt_tip).into_iter().zip(cached_tokens + 1..);
        let chain = chain.map(|(node, count)| node.with_anchor(prompt.anchors.contains(&count)));
        let mut pending: VecDeque<_> =
            chain.map(|node| node.with_scope(prompt.scope).with_row(prompt.wants_logprobs)).collect();
        let root = pending.pop_back().ok_or(Error::EmptyPrompt)?.with_row(true);
        strategy.start(Start::new(tokens, root, limits.context(context)))?;

        Ok(Self {
            id,
            strategy,
            is_waiting,
            turn: Turn::default(),
            failure: None,
            pending,
            prompt_tip,
            prompt_logprobs: Vec::new(),
            sent: Sent::default(),
            clock,
            first_logits: None,
            stats: Stats { prompt_tokens: tokens.len(), cached_tokens, ..Stats::default() },
            prompt,
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        let is_scoring = self.prompt.wants_logprobs && !self.unscored_tokens().is_empty();
        self.failure.is_some() || (self.strategy.nodes().is_empty() && !is_scoring)
    }

    pub(super) fn is_running(&self) -> bool {
        !self.is_waiting && !self.has_ended()
    }

    /// Whether the model has evaluated nothing for it yet, so that the pending nodes are a tail of the prompt.
    fn is_fresh(&self) -> bool {
        self.stats.model_calls == 0
    }

    /// Ends the wait. A prefix that is cached now is claimed at once, before the next `retain` can drop it.
    pub(super) fn admit(&mut self, held: &NodeTable) {
        self.is_waiting = false;
        if let Some((parent, count)) = self.shared_prefix(held) {
            self.pending.drain(..count);
            self.pending[0] = self.pending[0].with_parent(parent);
            self.prompt_tip = Some(parent);
            self.stats.cached_tokens += count;
        }
    }

    /// Gives up its nodes. They are evaluated again under the same ids, so the strategy goes on where it was.
    pub(super) fn pause(&mut self, held: &NodeTable) {
        let mut tips = Vec::new();
        self.tips(held, &mut tips);
        let mut by_position = BTreeSet::new();
        for tip in tips.into_iter().filter_map(|tip| held.slot(tip).ok()) {
            for slot in held.ancestry(tip) {
                if !by_position.insert((held.position(slot), slot)) {
                    break;
                }
            }
        }
        let ids: HashSet<_> = by_position.iter().map(|&(_, slot)| held.id(slot)).collect();
        self.pending.retain(|node| !ids.contains(&node.id()));
        for (_, slot) in by_position.into_iter().rev() {
            let parent = held.parent(slot).map(|parent| held.id(parent));
            self.pending.push_front(Node::again(held.id(slot), held.token(slot), parent, held.scope(slot)));
        }
        if self.is_fresh() {
            self.stats.cached_tokens = 0;
        }
        self.is_waiting = true;
    }

    /// Appends this step's nodes: up to `prompt_budget` pending ones, and the strategy's if none are then left.
    pub(super) fn plan(
        &mut self,
        held: &NodeTable,
        limits: Limits,
        prompt_budget: &mut usize,
        nodes: &mut Vec<Node>,
    ) -> Result<()> {
        let first = nodes.len();
        let turn = self.plan_pending(held, limits, prompt_budget, nodes);

        // The strategy's root is the prompt's last token, and counts as one.
        let root_cost = usize::from(self.first_logits.is_none());
        if turn.passed == self.pending.len() && root_cost <= *prompt_budget {
            *prompt_budget -= root_cost;
            let rows = calls::row_count(self.strategy.nodes());
            if rows > limits.rows_per_step {
                return Err(Error::TooManyRows { needed: rows, limit: limits.rows_per_step });
            }
            nodes.extend(self.strategy.nodes());
        }
        self.turn = Turn { nodes: first..nodes.len(), rows: calls::row_count(&nodes[first..]), ..turn };
        Ok(())
    }

    /// Appends as many pending nodes as the budget allows. The turn that it returns has only its counts of those.
    fn plan_pending(&self, held: &NodeTable, limits: Limits, prompt_budget: &mut usize, nodes: &mut Vec<Node>) -> Turn {
        let mut turn = Turn::default();
        if *prompt_budget == 0 {
            return turn;
        }
        // Another request may have evaluated more of the prompt by now. The first node after that then hangs below it.
        let mut shared_tip = None;
        if let Some((tip, count)) = self.shared_prefix(held) {
            shared_tip = Some(tip);
            turn.passed = count;
        }
        let most_scored = SCORED_CHUNK.min(limits.rows_per_call).max(1);
        for &node in self.pending.range(turn.passed..) {
            if *prompt_budget == 0 || turn.scored == most_scored {
                break;
            }
            let node = match shared_tip.take() {
                Some(tip) => node.with_parent(tip),
                None => node,
            };
            turn.passed += 1;
            // A prefix that it shared before a pause may have stayed in the cache.
            if held.slot(node.id()).is_err() {
                nodes.push(node);
                turn.prompt_nodes += 1;
                turn.scored += usize::from(node.wants_row());
                *prompt_budget -= 1;
            }
        }
        turn
    }

    /// The held node that a fresh request can start from, and how many pending nodes that saves. The last of them is
    /// always its own, since the strategy's root refers to it.
    fn shared_prefix(&self, held: &NodeTable) -> Option<(NodeId, usize)> {
        if !self.is_fresh() || self.prompt.wants_logprobs || self.pending.len() < 2 {
            return None;
        }
        let tokens = &self.prompt.tokens;
        let known = tokens.len() - 1 - self.pending.len();
        let (node, len) = held.longest_prefix_in(self.prompt.scope, &tokens[..tokens.len() - 2])?;
        (len > known).then(|| (node, len - known))
    }

    /// Appends what it will ask of the rows of its turn, which begin at `first_row`.
    pub(super) fn queries<'a>(&'a self, first_row: usize, out: &mut Vec<RowQuery<'a>>) {
        for (row, &token) in (first_row..).zip(self.unscored_tokens()).take(self.turn.scored) {
            out.push(RowQuery::of_tokens(row, &[token]));
        }
        if self.turn.nodes.len() > self.turn.prompt_nodes {
            calls::gather_queries(&self.strategy, first_row + self.turn.scored, out);
        }
    }

    /// The prompt's tokens that have no log-probability yet. The first token never gets one.
    fn unscored_tokens(&self) -> &[TokenId] {
        &self.prompt.tokens[self.prompt_logprobs.len() + 1..]
    }

    /// Takes the rows of its turn, which took `calls` calls to the model.
    pub(super) fn take_turn(&mut self, step: Step<'_>, calls: usize) -> Result<()> {
        let Turn { nodes, prompt_nodes, scored, passed, .. } = std::mem::take(&mut self.turn);
        if self.is_fresh() {
            self.stats.cached_tokens += passed - prompt_nodes;
        }
        if !nodes.is_empty() {
            self.stats.model_calls += calls;
        }
        let last_passed = self.pending.drain(..passed).next_back();
        if let Some(node) = last_passed
            && self.first_logits.is_none()
        {
            self.prompt_tip = Some(node.id());
        }

        for index in 0..scored {
            self.score_prompt_token(step.rows, index)?;
        }
        if nodes.len() == prompt_nodes {
            return Ok(());
        }
        let elapsed = self.clock.elapsed();
        self.first_logits.get_or_insert(elapsed);
        let rows = &mut Share { range: scored..step.rows.count(), rows: step.rows };
        self.strategy.advance(Step { rows, elapsed, ..step })
    }

    /// Records the log-probability of the prompt's next token, from row `index`.
    fn score_prompt_token(&mut self, rows: &mut dyn Rows, index: usize) -> Result<()> {
        let token = self.unscored_tokens()[0];
        let best = RowQuery::of_tokens(index, &[token]).ask(rows)?;
        if token as usize >= best.vocab_size() {
            return Err(Error::UnknownToken { token, vocab_size: best.vocab_size() });
        }
        self.prompt_logprobs.push(best.softmax().of(best.logit(token).unwrap_or(f32::NEG_INFINITY)));
        Ok(())
    }

    /// Appends the held nodes that it will grow from.
    pub(super) fn tips(&self, held: &NodeTable, tips: &mut Vec<NodeId>) {
        let mut previous = None;
        for node in self.pending.iter().chain(self.strategy.nodes()) {
            if let Some(parent) = node.parent()
                && Some(parent) != previous
                && held.slot(parent).is_ok()
            {
                tips.push(parent);
            }
            previous = Some(node.id());
        }
    }

    /// The node to remember it by, once it has ended or been abandoned.
    pub(super) fn last_tip(&self, held: &NodeTable) -> Option<NodeId> {
        self.strategy.tip().into_iter().chain(self.prompt_tip).find(|&tip| held.slot(tip).is_ok())
    }

    /// What its strategy has committed since the last update, if anything.
    pub(super) fn update(&mut self) -> Option<Update> {
        let committed = self.strategy.committed().filter(|committed| self.sent.is_behind(committed))?;
        Some(self.sent.catch_up(self.id, committed))
    }

    pub(super) fn last_update(mut self) -> Update {
        self.sent.close(self.id, self.answer())
    }

    /// The last update of a request that has not ended by itself.
    pub(super) fn cancel(mut self) -> Update {
        self.strategy.cancel();
        let mut outcome = self.answer();
        if let Ok(output) = &mut outcome {
            for sequence in &mut output.sequences {
                sequence.finish_reason.get_or_insert(FinishReason::Cancelled);
            }
        }
        self.sent.close(self.id, outcome)
    }

    fn answer(&mut self) -> Result<Output> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        let mut output = self.strategy.finish()?;
        let mut prompt_logprobs = std::mem::take(&mut self.prompt_logprobs);
        if self.prompt.wants_logprobs {
            // A strategy that heals the prompt has scored its last token.
            prompt_logprobs.append(&mut output.prompt_logprobs);
        }
        output.prompt_logprobs = prompt_logprobs;
        let total = self.clock.elapsed();
        let prefill = self.first_logits.unwrap_or(total);
        output.stats = Stats {
            prompt_tokens: self.stats.prompt_tokens + usize::from(output.healed_token.is_some()),
            generated_tokens: output.sequences.iter().map(|sequence| sequence.tokens.len()).max().unwrap_or(0),
            prefill,
            decode: total - prefill,
            drafts: output.stats.drafts.take(),
            ..self.stats
        };
        Ok(output)
    }
}
