//! A request's part in one step: the nodes that it plans, and what it does with their rows.

use std::ops::Range;

use super::Request;
use crate::decoder::plan::Plan;
use crate::decoder::{Decoder, calls};
use crate::model::{IdMap, Share};
use crate::{Error, Model, Node, NodeId, Result, RowQuery, Rows, Step, Strategy};

/// The most prompt tokens to score in one step. Their rows take 64 MiB on the largest vocabularies.
const SCORED_CHUNK: usize = 64;

#[derive(Clone, Debug, Default)]
pub(in crate::decoder) struct Turn {
    /// Its nodes among the step's: some of its backlog, and then perhaps the strategy's.
    pub(in crate::decoder) nodes: Range<usize>,
    /// How many rows they ask for.
    pub(in crate::decoder) rows: usize,
    /// How many of the nodes are from the backlog.
    pub(in crate::decoder) prompt_nodes: usize,
    /// How many rows those ask for.
    scored: usize,
    /// How many tokens of the prompt were held before the turn.
    held_prompt: usize,
    /// How many tokens the turn leaves to later ones.
    pub(in crate::decoder) left: usize,
    /// Whether the turn is over, and the strategy has had rows in it.
    has_advanced: bool,
}

impl<S: Strategy> Request<S> {
    /// Plans up to `allowance` tokens of its backlog, and the strategy's nodes if none are then left. Returns how much
    /// of the allowance it has used.
    pub(in crate::decoder) fn plan(
        &mut self,
        decoder: &mut Decoder<impl Model>,
        plan: &mut Plan,
        allowance: usize,
    ) -> Result<usize> {
        let first = plan.nodes().len();
        let (mut turn, mut stand_ins) = (Turn::default(), IdMap::default());
        for &parent in &self.parents {
            if !decoder.can_resume(parent) {
                let reached = self.plan_path(parent, decoder, plan, allowance, &mut turn)?;
                stand_ins.extend(reached.map(|node| (parent, node)));
                self.has_stand_ins |= self.first_logits.is_some();
            }
        }

        // The strategy's root is the prompt's last token, and counts as one.
        let mut used = turn.prompt_nodes;
        let root_cost = usize::from(self.first_logits.is_none());
        if turn.left == 0 && used + root_cost <= allowance {
            used += root_cost;
            self.plan_strategy(decoder, plan, &stand_ins)?;
        } else {
            turn.left += 1;
            stand_ins.values().for_each(|&node| plan.claim(node));
        }
        let nodes = first..plan.nodes().len();
        self.turn = Turn { rows: calls::row_count(&plan.nodes()[first..]), nodes, ..turn };
        Ok(used)
    }

    /// Plans as much as it may of what is missing of the path to `parent`. Returns the last node that it reaches.
    fn plan_path(
        &self,
        parent: NodeId,
        decoder: &mut Decoder<impl Model>,
        plan: &mut Plan,
        allowance: usize,
        turn: &mut Turn,
    ) -> Result<Option<NodeId>> {
        let (scope, tokens) = self.paths.sequence(&self.prompt, parent)?;
        let first_row = self.reusable(&tokens).len();
        let prefix = plan.find_prefix(&decoder.held, &decoder.model, scope, &tokens[..first_row]);
        if let Some(node) = prefix.node {
            plan.anchor_path(&decoder.held, node, &self.anchors)?;
        }
        let most_scored = SCORED_CHUNK.min(decoder.limits.rows_per_call).max(1);
        let end = tokens.len().min(first_row + most_scored).min(prefix.len + allowance - turn.prompt_nodes);

        let mut chain = Node::chain(&tokens[prefix.len..end], prefix.node);
        for (node, position) in chain.iter_mut().zip(prefix.len..) {
            let is_anchor = self.anchors.binary_search(&(position + 1)).is_ok();
            *node = node.with_scope(scope).with_row(position >= first_row).with_anchor(is_anchor);
        }
        plan.add(&mut decoder.held, &chain)?;
        turn.prompt_nodes += chain.len();
        turn.scored += calls::row_count(&chain);
        turn.held_prompt = prefix.len;
        turn.left += tokens.len() - end;
        Ok(chain.last().map(Node::id).or(prefix.node))
    }

    fn plan_strategy(
        &self,
        decoder: &mut Decoder<impl Model>,
        plan: &mut Plan,
        stand_ins: &IdMap<NodeId>,
    ) -> Result<()> {
        let nodes = self.strategy.nodes();
        let (needed, limit) = (calls::row_count(nodes), decoder.limits.rows_per_step);
        if needed > limit {
            return Err(Error::TooManyRows { needed, limit });
        }
        if stand_ins.is_empty() {
            return plan.add(&mut decoder.held, nodes);
        }
        let moved = |&node: &Node| match node.parent().and_then(|parent| stand_ins.get(&parent)) {
            Some(&stand_in) => node.with_parent(stand_in),
            None => node,
        };
        plan.add(&mut decoder.held, &nodes.iter().map(moved).collect::<Vec<_>>())
    }

    /// Appends what it will ask of the rows of its turn, which begin at `first_row`.
    pub(in crate::decoder) fn queries<'a>(&'a self, first_row: usize, out: &mut Vec<RowQuery<'a>>) {
        for (row, &token) in (first_row..).zip(self.unscored_tokens()).take(self.turn.scored) {
            out.push(RowQuery::of_tokens(row, &[token]));
        }
        out.extend((first_row..).take(self.listed_rows()).map(|row| RowQuery::new(row, self.prompt.top_logprobs)));
        if self.turn.nodes.len() > self.turn.prompt_nodes {
            calls::gather_queries(&self.strategy, first_row + self.turn.scored, out);
        }
    }

    /// How many of its turn's first rows have their likeliest tokens listed: the prompt's, and the root's.
    fn listed_rows(&self) -> usize {
        let has_root = self.first_logits.is_none() && self.turn.rows > self.turn.scored;
        if self.prompt.lists_top_logprobs() { self.turn.scored + usize::from(has_root) } else { 0 }
    }

    /// Takes the rows of its turn, which took `calls` calls to the model.
    pub(in crate::decoder) fn take_turn(&mut self, step: Step<'_>, calls: usize) -> Result<()> {
        for index in 0..self.listed_rows() {
            let best = RowQuery::new(index, self.prompt.top_logprobs).ask(step.rows)?;
            self.prompt_top_logprobs.push(best.logprobs().collect());
        }
        let Turn { nodes, prompt_nodes, scored, held_prompt, left, .. } = std::mem::take(&mut self.turn);
        self.count_cached(held_prompt);
        self.evaluated += prompt_nodes;
        self.backlog = left;
        if !nodes.is_empty() {
            self.stats.model_calls += calls;
        }
        for index in 0..scored {
            self.score_prompt_token(step.rows, index)?;
        }
        if nodes.len() == prompt_nodes {
            return Ok(());
        }
        let elapsed = self.clock.elapsed();
        self.first_logits.get_or_insert(elapsed);
        self.has_restarted = false;
        self.turn.has_advanced = true;
        self.paths.record(self.strategy.nodes())?;
        let rows = &mut Share { range: scored..step.rows.count(), rows: step.rows };
        self.strategy.advance(Step { rows, elapsed, ..step })?;
        self.paths.keep_parents(self.strategy.nodes(), &mut self.parents)
    }

    /// Its strategy's nodes for the head, which has the states only of what was evaluated in this step.
    pub(in crate::decoder) fn head_nodes(&self) -> &[Node] {
        if self.turn.has_advanced && self.is_running() { self.strategy.head_nodes() } else { &[] }
    }

    /// Records the log-probability of the prompt's next token, from row `index`.
    fn score_prompt_token(&mut self, rows: &mut dyn Rows, index: usize) -> Result<()> {
        let token = self.unscored_tokens()[0];
        let best = RowQuery::of_tokens(index, &[token]).ask(rows)?;
        match best.logprob_of(token, rows, index)? {
            logprob if logprob.is_nan() => return Err(Error::NanLogits),
            logprob => self.prompt_logprobs.push(logprob),
        }
        Ok(())
    }
}
