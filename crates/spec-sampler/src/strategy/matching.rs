use std::time::Duration;

use decode_core::{
    Draft, DraftLimits, Drafter, Error, Node, NodeId, Output, Plain, Result, RowQuery, Sequence, Start, Step,
    Stopwatch, Strategy, TokenId, Verified,
};

use super::Run;
use crate::select::Selection;
use crate::{DraftSizer, Target, Verifier};

/// Makes the tokens that a [`Plain`] would, in fewer calls to the model, by evaluating a drafter's guesses with each.
///
/// Tokens that the constraint forces are the trunk of a draft, and the drafter's guesses go on below them.
#[derive(Debug)]
pub struct Speculative<D> {
    run: Run,
    drafter: D,
    /// Whether the drafter has been started on this sequence, and has yet to be told its end.
    drafter_is_open: bool,
    /// What went wrong in `cancel`, which has no way to say so.
    cancel_error: Option<Error>,
    sizer: DraftSizer,
    branching: usize,
    verifier: Verifier,
    selection: Selection,
    forced: Vec<TokenId>,
    /// The forced tokens and the drafter's guesses.
    offer: Draft,
    /// The offer, less what cannot be accepted.
    usable: Draft,
    /// The part of that which is being evaluated.
    draft: Draft,
    source: Source,
}

/// Where the draft that is being evaluated came from.
#[derive(Clone, Copy, Debug)]
enum Source {
    /// The drafter had no part in it: it is the root alone, or forced tokens alone.
    NoGuesses,
    /// The drafter took `time` over it, and its first `trunk` nodes below the root are forced.
    Drafter { time: Duration, trunk: usize },
}

impl<D: Drafter> Speculative<D> {
    /// Speculation with a new adaptive sizer.
    pub fn new(plain: Plain, drafter: D) -> Self {
        Self {
            run: Run::new(plain),
            drafter,
            drafter_is_open: false,
            cancel_error: None,
            sizer: DraftSizer::adaptive(),
            branching: usize::MAX,
            verifier: Verifier::new(),
            selection: Selection::default(),
            forced: Vec::new(),
            offer: Draft::default(),
            usable: Draft::default(),
            draft: Draft::default(),
            source: Source::NoGuesses,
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

    /// Commits the guesses that plain decoding picks too, and the token after them.
    fn verify(&mut self, step: &mut Step<'_>) -> Result<()> {
        let verdict = self.verifier.tree(self.draft.tree(), step.rows, Target::plain(&mut self.run.plain))?;
        self.run.settle(self.draft.tree(), verdict, step);
        Ok(())
    }

    /// Tells the drafter how its guesses fared, and the sizer what they cost.
    fn learn(&mut self, step: &mut Step<'_>) -> Result<()> {
        self.sizer.observe_step(step);
        let Source::Drafter { time, trunk } = self.source else { return Ok(()) };
        let verdict = self.verifier.verdict();
        let learning = Stopwatch::start();
        self.drafter.observe(Verified::new(self.draft.tree(), verdict.accepted(), step.rows))?;
        self.sizer.observe_guesses(&self.usable, trunk, time + learning.elapsed(), verdict.tokens());
        Ok(())
    }

    /// Names the nodes to evaluate next: the newest token, and the guesses after it that are worth their time.
    fn propose(&mut self, step: &Step<'_>) -> Result<()> {
        let root = self.verifier.verdict().next_root();
        let limits = self.run.limits(self.sizer.limits(step.requests).branching(self.branching), step);
        self.draft.reset(root);
        self.source = Source::NoGuesses;
        if limits.nodes > 0 {
            let trunk = self.gather_offer(root, limits)?;
            self.drop_hopeless(root)?;
            self.sizer.trim_below(&self.usable, trunk, limits, step.requests, &mut self.draft)?;
        }
        self.run.propose(self.draft.tree());
        Ok(())
    }

    /// Fills the offer with the forced tokens and the drafter's guesses after them. Returns how many are forced.
    fn gather_offer(&mut self, root: TokenId, limits: DraftLimits) -> Result<usize> {
        self.forced.clear();
        self.run.plain.forced(&mut self.forced)?;
        let trunk = self.forced.len().min(limits.nodes).min(limits.depth);
        self.offer.reset(root);
        for (parent, &token) in self.forced[..trunk].iter().enumerate() {
            self.offer.push(token, parent, 1.0)?;
        }
        let mut rest = limits.depth(limits.depth - trunk);
        rest.nodes -= trunk;
        let (history, drafting) = (self.run.plain.history(), Stopwatch::start());
        if trunk == 0 {
            self.drafter.draft(history, limits, &mut self.offer)?;
        } else if rest.nodes > 0 && rest.depth > 0 {
            self.drafter.draft_below(history, rest, &mut self.offer)?;
        }
        if trunk == 0 || self.offer.guesses() > trunk {
            self.source = Source::Drafter { time: drafting.elapsed(), trunk };
        }
        Ok(trunk)
    }

    /// Leaves out guesses that cannot be picked, and end tokens, after which no row is needed.
    fn drop_hopeless(&mut self, root: TokenId) -> Result<()> {
        let (tree, Run { plain, model, .. }) = (self.offer.tree(), &self.run);
        if tree.tokens().first() != Some(&root) {
            return Err(Error::other("the drafter replaced the draft's root; it may only add guesses"));
        }
        // A chance of 0 marks a guess to leave out, so every other gets a positive one.
        self.selection.rank(&self.offer, DraftLimits::new(usize::MAX).min_score(f32::MIN_POSITIVE), |node, _| {
            let token = tree.tokens()[node];
            let allowed = (token as usize) < model.vocab_size && (tree.depth(node) > 1 || plain.allows(token));
            let useful = allowed && !plain.stopper().is_end_token(token);
            if useful { self.offer.scores()[node].max(f32::MIN_POSITIVE) } else { 0.0 }
        });
        self.selection.copy(&self.offer, usize::MAX, &mut self.usable)
    }

    /// Hands the drafter the whole text, once.
    fn close_drafter(&mut self) -> Result<()> {
        if !self.drafter_is_open {
            return Ok(());
        }
        self.drafter_is_open = false;
        self.drafter.finish(self.run.plain.history())
    }
}

impl<D: Drafter> Strategy for Speculative<D> {
    fn start(&mut self, start: Start<'_>) -> Result<()> {
        self.run.start(start)?;
        self.draft.reset(start.root.token());
        self.drafter.start(start.prompt)?;
        self.drafter_is_open = true;
        Ok(())
    }

    fn nodes(&self) -> &[Node] {
        &self.run.nodes
    }

    fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
        self.run.queries(out);
    }

    fn advance(&mut self, mut step: Step<'_>) -> Result<()> {
        self.verify(&mut step)?;
        self.learn(&mut step)?;
        if !self.run.plain.is_finished() {
            self.propose(&step)?;
        }
        Ok(())
    }

    fn committed(&self) -> Option<&Sequence> {
        self.run.plain.committed()
    }

    fn tip(&self) -> Option<NodeId> {
        self.run.tip
    }

    fn time_limit(&self) -> Option<Duration> {
        self.run.plain.time_limit()
    }

    /// The drafter gets the text so far at once, since nobody may ask for the answer.
    fn cancel(&mut self) {
        self.run.cancel();
        if let Err(error) = self.close_drafter() {
            self.cancel_error = Some(error);
        }
    }

    fn finish(&mut self) -> Result<Output> {
        if let Some(error) = self.cancel_error.take() {
            return Err(error);
        }
        self.close_drafter()?;
        self.run.finish()
    }
}
