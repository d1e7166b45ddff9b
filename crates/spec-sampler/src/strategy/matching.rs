use std::time::Duration;

use decode_core::{
    Draft, DraftLimits, Drafter, Error, HeadLevel, Node, NodeId, Output, Plain, Result, RowQuery, Sequence, Start,
    Step, Stopwatch, Strategy, TokenId, Verified,
};

use super::Run;
use crate::head::{HeadGrower, Setting};
use crate::select::Selection;
use crate::{DraftHead, DraftSizer, Target, Verifier};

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
    head: Option<HeadGrower>,
    sizer: DraftSizer,
    branching: usize,
    verifier: Verifier,
    selection: Selection,
    forced: Vec<TokenId>,
    /// The forced tokens and the drafter's guesses.
    offer: Draft,
    /// The offer, less what cannot be accepted, and with the head's guesses.
    usable: Draft,
    /// The part of that which is being evaluated.
    draft: Draft,
    making: Making,
}

/// How the newest draft is or was made.
#[derive(Clone, Copy, Debug)]
struct Making {
    limits: DraftLimits,
    /// How many requests share the model.
    requests: usize,
    /// How many of the first nodes below the root are forced.
    trunk: usize,
    /// How long guessing took. There is none if the draft is the root alone, or forced tokens alone.
    time: Option<Duration>,
}

impl Making {
    fn new(limits: DraftLimits, requests: usize) -> Self {
        Self { limits, requests, trunk: 0, time: None }
    }
}

impl<D: Drafter> Speculative<D> {
    /// Speculation with a new adaptive sizer.
    pub fn new(plain: Plain, drafter: D) -> Self {
        Self {
            run: Run::new(plain),
            drafter,
            drafter_is_open: false,
            cancel_error: None,
            head: None,
            sizer: DraftSizer::adaptive(),
            branching: usize::MAX,
            verifier: Verifier::new(),
            selection: Selection::default(),
            forced: Vec::new(),
            offer: Draft::default(),
            usable: Draft::default(),
            draft: Draft::default(),
            making: Making::new(DraftLimits::new(0), 1),
        }
    }

    /// Sizes drafts with `sizer`. Give every request on a model a clone of one, so that each need not learn afresh.
    #[must_use]
    pub fn sizer(self, sizer: DraftSizer) -> Self {
        Self { sizer, ..self }
    }

    /// Joins the guesses of the model's trained head, if it has one, to the drafter's. For the head alone, the drafter
    /// is `()`. An adaptive sizer charges each level of the head, and leaves out those that do not pay.
    #[must_use]
    pub fn head(self, head: DraftHead) -> Self {
        Self { head: Some(HeadGrower::new(head)), ..self }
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
        let (verdict, learning) = (self.verifier.verdict(), Stopwatch::start());
        if let Some(head) = &mut self.head {
            head.learn(verdict.tokens());
        }
        let Making { time: Some(time), trunk, .. } = self.making else { return Ok(()) };
        self.drafter.observe(Verified::new(self.draft.tree(), verdict.accepted(), step.rows))?;
        let time = time + learning.elapsed();
        self.sizer.observe_guesses(&self.usable, trunk, time, verdict.tokens());
        self.run.drafting += time;
        Ok(())
    }

    /// Names the nodes to evaluate next: the newest token, and the guesses after it that are worth their time.
    fn propose(&mut self, step: &Step<'_>) -> Result<()> {
        let root = self.verifier.verdict().next_root();
        let limits = self.run.limits(self.sizer.limits(step.requests).branching(self.branching), step);
        self.draft.reset(root);
        self.run.propose(self.draft.tree());
        self.making = Making::new(limits, step.requests);
        if limits.nodes == 0 {
            return Ok(());
        }
        self.gather_offer(root, limits)?;
        self.drop_hopeless(root)?;
        if let (Some(head), Some(tip)) = (&mut self.head, self.run.tip) {
            head.begin(&self.usable, self.making.trunk, tip, limits);
        }
        if self.head_nodes().is_empty() { self.choose_guesses() } else { Ok(()) }
    }

    /// Makes the best of the usable guesses the next nodes.
    fn choose_guesses(&mut self) -> Result<()> {
        let Making { limits, requests, trunk, .. } = self.making;
        self.sizer.trim_below(&self.usable, trunk, limits, requests, &mut self.draft)?;
        self.run.propose(self.draft.tree());
        Ok(())
    }

    /// Fills the offer with the forced tokens and the drafter's guesses after them.
    fn gather_offer(&mut self, root: TokenId, limits: DraftLimits) -> Result<()> {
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
        self.making.trunk = trunk;
        self.making.time = (trunk == 0 || self.offer.guesses() > trunk).then(|| drafting.elapsed());
        Ok(())
    }

    /// Leaves out the guesses that are of no use, and those below them.
    fn drop_hopeless(&mut self, root: TokenId) -> Result<()> {
        let tree = self.offer.tree();
        if tree.tokens().first() != Some(&root) {
            return Err(Error::other("the drafter replaced the draft's root; it may only add guesses"));
        }
        // A chance of 0 marks a guess to leave out, so every other gets a positive one.
        self.selection.rank(&self.offer, DraftLimits::new(usize::MAX).min_score(f32::MIN_POSITIVE), |node, _| {
            let useful = self.run.is_useful(tree.tokens()[node], tree.depth(node));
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
        self.head.take_if(|_| !start.limits.has_head);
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

    fn head_nodes(&self) -> &[Node] {
        self.head.as_ref().map_or(&[], HeadGrower::questions)
    }

    fn take_guesses(&mut self, level: HeadLevel<'_>) -> Result<()> {
        let Some(head) = self.head.as_mut().filter(|head| !head.questions().is_empty()) else { return Ok(()) };
        let joining = Stopwatch::start();
        let is_useful = |token, depth| self.run.is_useful(token, depth);
        head.take(level, &mut self.drafter, &Setting { history: self.run.plain.history(), is_useful: &is_useful })?;
        *self.making.time.get_or_insert_default() += level.time + joining.elapsed();
        if !head.questions().is_empty() {
            return Ok(());
        }
        head.copy(&mut self.usable)?;
        self.choose_guesses()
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
        self.head.iter_mut().for_each(HeadGrower::stop);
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
