use std::time::{Duration, Instant};

use decode_core::{
    Draft, DraftLimits, Drafter, Node, NodeId, Output, Plain, Result, Sequence, Start, Step, Strategy, TokenId,
    Verified,
};

use super::Run;
use crate::select::Selection;
use crate::{DraftSizer, Target, Verifier};

/// Makes the tokens that a [`Plain`] would, in fewer calls to the model, by evaluating a drafter's guesses with each.
///
/// Tokens that the constraint forces are used as the draft when there are any.
#[derive(Debug)]
pub struct Speculative<D> {
    run: Run,
    drafter: D,
    sizer: DraftSizer,
    branching: usize,
    verifier: Verifier,
    selection: Selection,
    /// What the drafter offered, and how long it took, if it was asked.
    offer: Draft,
    draft_time: Option<Duration>,
    /// The offer or the forced tokens, less what cannot be accepted.
    usable: Draft,
    /// The part of that which is being evaluated.
    draft: Draft,
    forced: Vec<TokenId>,
}

impl<D: Drafter> Speculative<D> {
    /// Speculation with a new adaptive sizer.
    pub fn new(plain: Plain, drafter: D) -> Self {
        Self {
            run: Run::new(plain),
            drafter,
            sizer: DraftSizer::adaptive(),
            branching: usize::MAX,
            verifier: Verifier::new(),
            selection: Selection::default(),
            offer: Draft::default(),
            draft_time: None,
            usable: Draft::default(),
            draft: Draft::default(),
            forced: Vec::new(),
        }
    }

    /// Sizes drafts with `sizer`. Give every request on a model a clone of one, so that each need not learn afresh.
    #[must_use]
    pub fn sizer(self, sizer: DraftSizer) -> Self {
        Self { sizer, ..self }
    }

    /// Limits the guesses below one node; 1 gives chains. By default there is no limit.
    #[must_use]
    pub fn branching(self, branching: usize) -> Self {
        Self { branching, ..self }
    }

    /// Makes `self.draft` the next tree to evaluate.
    fn prepare(&mut self, root: TokenId, limits: DraftLimits, requests: usize) -> Result<()> {
        self.offer.reset(root);
        self.draft.reset(root);
        self.forced.clear();
        if limits.nodes == 0 {
            return Ok(());
        }
        self.run.plain.forced(&mut self.forced)?;
        for (parent, &token) in self.forced.iter().take(limits.nodes).enumerate() {
            self.offer.push(token, parent, 1.0)?;
        }
        if self.forced.is_empty() {
            let began = Instant::now();
            self.drafter.draft(self.run.plain.history(), limits, &mut self.offer)?;
            self.draft_time = Some(began.elapsed());
        }
        self.drop_hopeless(root)?;
        match self.draft_time {
            Some(_) => self.sizer.trim(&self.usable, limits, requests, &mut self.draft),
            None => self.sizer.trim_certain(&self.usable, limits, requests, &mut self.draft),
        }
    }

    /// Leaves out guesses that cannot be picked, and end tokens, after which no row is needed.
    fn drop_hopeless(&mut self, root: TokenId) -> Result<()> {
        let (tree, Run { plain, model, .. }) = (self.offer.tree(), &self.run);
        if tree.tokens().first() != Some(&root) {
            return Err(decode_core::Error::other("the drafter replaced the draft's root; it may only add guesses"));
        }
        self.selection.rank(&self.offer, DraftLimits::new(usize::MAX).min_score(f32::MIN_POSITIVE), |node, _| {
            let token = tree.tokens()[node];
            let allowed = (token as usize) < model.vocab_size && (tree.depth(node) > 1 || plain.allows(token));
            let useful = allowed && !plain.stopper().is_end_token(token);
            if useful { self.offer.scores()[node].max(f32::MIN_POSITIVE) } else { 0.0 }
        });
        self.selection.copy(&self.offer, usize::MAX, &mut self.usable)
    }
}

impl<D: Drafter> Strategy for Speculative<D> {
    fn start(&mut self, start: Start<'_>) -> Result<()> {
        self.run.start(start)?;
        self.draft.reset(start.root.token());
        self.drafter.start(start.prompt)
    }

    fn nodes(&self) -> &[Node] {
        &self.run.nodes
    }

    fn advance(&mut self, step: Step<'_>) -> Result<()> {
        let verdict = self.verifier.tree(self.draft.tree(), step.rows, Target::plain(&mut self.run.plain))?;
        if !self.run.is_on_prompt() {
            self.sizer.observe_call(step.model_nodes, step.model_time);
        }
        if let Some(time) = self.draft_time.take() {
            self.sizer.observe_draft(&self.usable, time, verdict.tokens());
            self.drafter.observe(Verified::new(self.draft.tree(), verdict.accepted(), step.rows))?;
        }
        self.run.settle(self.draft.tree(), verdict, &step);
        if !self.run.plain.is_finished() {
            let root = verdict.tokens()[verdict.accepted().len()];
            let limits = self.run.limits(self.sizer.limits(step.requests).branching(self.branching), &step);
            self.prepare(root, limits, step.requests)?;
            self.run.propose(self.draft.tree());
        }
        Ok(())
    }

    fn committed(&self) -> Option<&Sequence> {
        self.run.plain.committed()
    }

    fn tip(&self) -> Option<NodeId> {
        self.run.tip
    }

    fn finish(&mut self) -> Result<Output> {
        self.drafter.finish(self.run.plain.history())?;
        self.run.finish()
    }
}
