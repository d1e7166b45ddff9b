//! The two speculative strategies, and what they share.

mod matching;
mod rejection;

use std::time::Duration;

use decode_core::{
    DraftLimits, DraftStats, Limits, Node, NodeId, Output, Plain, Result, Rollback, RowQuery, Span, Start, Step,
    Strategy, TokenId, TokenTree,
};
pub use matching::Speculative;
pub use rejection::RejectionSampling;

use crate::Verdict;

/// A tree may need a tip for each guess. With fewer tips than this to spare, a longer chain is the better draft.
const SMALLEST_TREE: usize = 16;

/// Plain decoding, and the nodes of the draft that is being evaluated on top of it.
#[derive(Debug)]
struct Run {
    plain: Plain,
    model: Limits,
    nodes: Vec<Node>,
    tip: Option<NodeId>,
    stats: DraftStats,
    drafting: Duration,
}

impl Run {
    fn new(plain: Plain) -> Self {
        Self {
            plain,
            model: Limits::new(0),
            nodes: Vec::new(),
            tip: None,
            stats: DraftStats::default(),
            drafting: Duration::ZERO,
        }
    }

    /// The prompt goes without a draft, so that the first token is not held up.
    fn start(&mut self, start: Start<'_>) -> Result<()> {
        self.plain.start(start)?;
        self.model = start.limits;
        self.nodes = self.plain.nodes().to_vec();
        Ok(())
    }

    fn is_on_prompt(&self) -> bool {
        self.tip.is_none()
    }

    /// Any node may be reached, so the sampler's needs are announced for the row of each.
    fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
        self.plain.tree_queries(&self.nodes, out);
    }

    /// Takes the verdict on `tree`. There are no nodes to evaluate until the next `propose`.
    fn settle(&mut self, tree: &TokenTree, verdict: &Verdict, step: &Step<'_>) {
        if !self.is_on_prompt() {
            self.stats.record(tree, verdict.accepted());
        }
        self.tip = Some(self.nodes[verdict.tip()].id());
        self.nodes.clear();
        self.plain.check_time(step.elapsed);
    }

    /// Whether guesses can save the model any time.
    fn can_verify(&self) -> bool {
        self.model.span != Span::LastRow && self.model.rollback != Rollback::Replay
    }

    /// Narrows `wanted` to what the model can check in one pass, and the sequence can still use.
    fn limits(&self, wanted: DraftLimits, step: &Step<'_>) -> DraftLimits {
        let (model, requests) = (self.model, step.requests.max(1));
        let share = model.nodes_per_call.min(model.rows_per_call).min(step.free_nodes) / requests;
        let room = share.min(model.rows_per_step).saturating_sub(1);
        // The last token is never evaluated, so it needs no guess.
        let depth = wanted.depth.min(self.plain.stopper().remaining().saturating_sub(1));
        let mut limits = wanted.depth(depth);
        limits.nodes = if self.can_verify() && depth > 0 { wanted.nodes.min(room) } else { 0 };
        let tips = model.tips / requests;
        if model.span != Span::Tree || tips < limits.nodes.min(SMALLEST_TREE) {
            limits.branching = 1;
        } else if limits.branching > 1 {
            limits.nodes = limits.nodes.min(tips);
        }
        limits
    }

    /// Whether `token` can be picked at this `depth` of a draft, and is no end token, after which no row is needed.
    fn is_useful(&self, token: TokenId, depth: usize) -> bool {
        let is_allowed = (token as usize) < self.model.vocab_size && (depth > 1 || self.plain.allows(token));
        is_allowed && !self.plain.stopper().is_end_token(token)
    }

    /// Makes `tree`, whose root is the newest token, the next thing to evaluate.
    fn propose(&mut self, tree: &TokenTree) {
        self.nodes.clear();
        for (node, &token) in tree.tokens().iter().enumerate() {
            let parent = tree.parent(node).map(|parent| self.nodes[parent].id()).or(self.tip);
            self.nodes.push(Node::new(token, parent));
        }
    }

    fn cancel(&mut self) {
        self.plain.cancel();
        self.nodes.clear();
    }

    fn finish(&mut self) -> Result<Output> {
        let mut output = self.plain.finish()?;
        output.stats.drafts = Some(self.stats.clone());
        output.stats.drafting = self.drafting;
        Ok(output)
    }
}
