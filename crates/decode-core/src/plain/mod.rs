mod source;

use std::fmt;
use std::time::Duration;

use self::source::Source;
use crate::row::keep_best;
use crate::{
    Constraint, ConstraintStatus, Error, FinishReason, History, Logprobs, Node, NodeId, Output, Result, RowQuery, Rows,
    Sampler, Sequence, Start, Step, Stopper, Strategy, TokenId, TokenMask,
};

/// Plain decoding: a sampler grows one sequence until a stop rule ends it.
///
/// Give it to a [`Decoder`](crate::Decoder), or drive it from your own loop with a row at a time:
///
/// ```
/// # use decode_core::{Greedy, Plain, Stopper};
/// let mut plain = Plain::new(Greedy, Stopper::new(2));
/// plain.begin(&[0], 3)?;
/// while !plain.is_finished() {
///     plain.step(&[0.0, 2.0, 1.0])?;
/// }
/// assert_eq!(plain.sequence().tokens, [1, 1]);
/// # Ok::<(), decode_core::Error>(())
/// ```
pub struct Plain {
    sampler: Box<dyn Sampler>,
    stopper: Stopper,
    constraint: Option<Box<dyn Constraint>>,
    /// The constraint as it began, to judge a text that a stop string has cut.
    first_constraint: Option<Box<dyn Constraint>>,
    mask: TokenMask,
    /// The width of a row, once begun.
    vocab_size: Option<usize>,
    logprobs: Logprobs,
    /// What the next token is drawn from, if processed log-probabilities are wanted and it has been listed.
    drawn_from: Vec<(TokenId, f32)>,
    history: Vec<TokenId>,
    sequence: Sequence,
    next: Option<Node>,
    tip: Option<NodeId>,
}

impl Plain {
    /// Decoding of one request.
    pub fn new(sampler: impl Sampler + 'static, stopper: Stopper) -> Self {
        Self {
            sampler: Box::new(sampler),
            stopper,
            constraint: None,
            first_constraint: None,
            mask: TokenMask::default(),
            vocab_size: None,
            logprobs: Logprobs::default(),
            drawn_from: Vec::new(),
            history: Vec::new(),
            sequence: Sequence::default(),
            next: None,
            tip: None,
        }
    }

    /// Picks only tokens that `constraint` allows.
    #[must_use]
    pub fn constraint(self, constraint: impl Constraint + 'static) -> Self {
        Self { constraint: Some(Box::new(constraint)), ..self }
    }

    /// Says which log-probabilities to record.
    #[must_use]
    pub fn logprobs(self, logprobs: Logprobs) -> Self {
        Self { logprobs, ..self }
    }

    /// Begins after `prompt`, for rows of `vocab_size` logits. A decoder calls this itself.
    pub fn begin(&mut self, prompt: &[TokenId], vocab_size: usize) -> Result<()> {
        if self.vocab_size.is_some() {
            return Err(Error::AlreadyBegun);
        }
        if let Some(&token) = self.stopper.end_token_ids().last().filter(|&&token| token as usize >= vocab_size) {
            return Err(Error::UnknownToken { token, vocab_size });
        }
        self.history = prompt.to_vec();
        self.sampler.start(prompt);
        self.stopper.begin(prompt, self.constraint.is_some());
        if let Some(constraint) = &mut self.constraint {
            constraint.begin(self.stopper.end_token_ids())?;
            self.first_constraint = self.stopper.has_stop_strings().then(|| constraint.fork()).transpose()?;
        }
        if let Some(reason) = self.stopper.finish_reason() {
            self.end(reason);
        }
        self.vocab_size = Some(vocab_size);
        self.mask.reset(vocab_size);
        self.settle()
    }

    /// Picks the next token from `row` and commits it.
    pub fn step(&mut self, row: &[f32]) -> Result<TokenId> {
        self.step_from(&mut Source::Host(row))
    }

    /// Replaces `out` with the distribution that [`step`](Self::step) would draw from.
    pub fn distribution(&mut self, row: &[f32], out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        self.list_from(&mut Source::Host(row), out)
    }

    /// Commits a token that you drew yourself from the [`distribution`](Self::distribution) of `row`.
    pub fn commit(&mut self, token: TokenId, row: &[f32]) -> Result<()> {
        self.commit_from(token, &mut Source::Host(row))
    }

    /// Does a [`step`](Self::step) with row `index`. Rows [on a device](Rows::is_on_device) are asked for their best
    /// logits more than once, so pass them [`Prefetched`](crate::Prefetched), as a decoder does.
    pub fn step_at(&mut self, rows: &mut dyn Rows, index: usize) -> Result<TokenId> {
        self.step_from(&mut Source::new(rows, index)?)
    }

    /// Is to [`distribution`](Self::distribution) what [`step_at`](Self::step_at) is to `step`.
    pub fn distribution_at(&mut self, rows: &mut dyn Rows, index: usize, out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        self.list_from(&mut Source::new(rows, index)?, out)
    }

    /// Is to [`commit`](Self::commit) what [`step_at`](Self::step_at) is to `step`.
    pub fn commit_at(&mut self, token: TokenId, rows: &mut dyn Rows, index: usize) -> Result<()> {
        self.commit_from(token, &mut Source::new(rows, index)?)
    }

    /// Appends what it may ask of a device about the rows of a tree of guesses. The first of `nodes` is the root, and
    /// each other one comes after its parent.
    pub fn tree_queries<'a>(&'a self, nodes: &[Node], out: &mut Vec<RowQuery<'a>>) {
        let mut paths: Vec<Vec<TokenId>> = Vec::with_capacity(nodes.len());
        for (row, node) in nodes.iter().enumerate() {
            let parent = nodes[..row].iter().rposition(|earlier| Some(earlier.id()) == node.parent());
            paths.push(parent.map_or_else(Vec::new, |parent| [&paths[parent][..], &[node.token()]].concat()));
            if row == 0 {
                // Only the root's mask is known before a token has been picked.
                self.sampler.queries(row, self.constraint.is_some().then_some(&self.mask), out);
            } else {
                self.sampler.queries_after(&paths[row], row, out);
            }
            if !self.logprobs.processed {
                out.push(RowQuery::new(row, self.logprobs.top));
            }
        }
    }

    /// Ends the sequence if `elapsed` has reached the stopper's time limit.
    pub fn check_time(&mut self, elapsed: Duration) {
        self.sequence.finish_reason = self.stopper.check_time(elapsed, &mut self.sequence.text);
    }

    /// Appends the tokens that the constraint forces next.
    pub fn forced(&mut self, out: &mut Vec<TokenId>) -> Result<()> {
        match &mut self.constraint {
            Some(constraint) => constraint.forced(out),
            None => Ok(()),
        }
    }

    /// Whether the constraint, if there is one, lets `token` come next.
    pub fn allows(&self, token: TokenId) -> bool {
        self.constraint.is_none() || self.mask.allows(token)
    }

    /// Whether a stop rule has ended the sequence.
    pub fn is_finished(&self) -> bool {
        self.sequence.finish_reason.is_some()
    }

    /// What has been generated so far.
    pub fn sequence(&self) -> &Sequence {
        &self.sequence
    }

    /// The prompt and what has been generated so far.
    pub fn history(&self) -> History<'_> {
        History::new(&self.history, self.history.len() - self.sequence.tokens.len())
    }

    /// The stop rules, as they stand after the tokens so far.
    pub fn stopper(&self) -> &Stopper {
        &self.stopper
    }

    fn check(&self, row: &Source<'_>) -> Result<()> {
        if self.is_finished() {
            return Err(Error::Finished);
        }
        let width = self.vocab_size.ok_or(Error::NotBegun)?;
        if row.width() != width {
            return Err(Error::RowWidth { values: row.width(), width });
        }
        Ok(())
    }

    fn step_from(&mut self, row: &mut Source<'_>) -> Result<TokenId> {
        self.check(row)?;
        let mask = self.constraint.is_some().then_some(&self.mask);
        let token = match row.sample(&mut *self.sampler, mask) {
            Err(Error::NothingToPick) => self.closing_token(row)?,
            picked => picked?,
        };
        self.commit_from(token, row)?;
        Ok(token)
    }

    fn list_from(&mut self, row: &mut Source<'_>, out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        self.check(row)?;
        let mask = self.constraint.is_some().then_some(&self.mask);
        match row.distribution(&mut *self.sampler, mask, out) {
            Err(Error::NothingToPick) => *out = vec![(self.closing_token(row)?, 1.0)],
            listed => listed?,
        }
        if self.logprobs.processed {
            self.drawn_from.clone_from(out);
        }
        Ok(())
    }

    fn commit_from(&mut self, token: TokenId, row: &mut Source<'_>) -> Result<()> {
        self.check(row)?;
        if token as usize >= row.width() {
            return Err(Error::UnknownToken { token, vocab_size: row.width() });
        }
        self.record_logprobs(token, row)?;
        self.sampler.commit(token);
        self.history.push(token);
        self.sequence.tokens.push(token);
        self.stopper.push(token, &mut self.sequence.text);
        if let Some(constraint) = &mut self.constraint
            && !self.stopper.is_end_token(token)
        {
            constraint.advance(token)?;
        }
        self.settle()
    }

    /// The likeliest end token, for a sequence that has met its constraint and whose sampler bans all that is left, as
    /// a minimum length does.
    fn closing_token(&self, row: &mut Source<'_>) -> Result<TokenId> {
        if self.constraint.is_none() || self.sequence.constraint_unmet {
            return Err(Error::NothingToPick);
        }
        row.best_of(self.stopper.end_token_ids())?.ok_or(Error::NothingToPick)
    }

    fn record_logprobs(&mut self, token: TokenId, row: &mut Source<'_>) -> Result<()> {
        let (logprob, top) = if self.logprobs.processed {
            if self.drawn_from.is_empty() {
                self.list_from(row, &mut Vec::new())?;
            }
            // It can be as long as the vocabulary, which is too much for each of many samples to keep.
            let mut drawn_from = std::mem::take(&mut self.drawn_from);
            let listed = drawn_from.iter().find(|&&(listed, _)| listed == token);
            let logprob = listed.map_or(f32::NEG_INFINITY, |(_, probability)| probability.ln());
            keep_best(&mut drawn_from, self.logprobs.top);
            (logprob, drawn_from.iter().map(|&(token, probability)| (token, probability.ln())).collect())
        } else {
            (row.logprob(token)?, row.top_logprobs(self.logprobs.top)?)
        };
        self.sequence.logprobs.push(logprob);
        self.sequence.score += logprob;
        if self.logprobs.top > 0 {
            self.sequence.top_logprobs.push(top);
        }
        Ok(())
    }

    /// Brings the finish reason and the next mask up to date with the tokens so far.
    fn settle(&mut self) -> Result<()> {
        self.sequence.finish_reason = self.stopper.finish_reason();
        self.sequence.stop_string = self.stopper.stop_string().map(String::from);
        let Some(constraint) = &mut self.constraint else { return Ok(()) };
        let sequence = &mut self.sequence;
        let is_met = match (sequence.finish_reason, &mut self.first_constraint) {
            (Some(FinishReason::StopString), Some(first)) => {
                self.stopper.cut_text_meets(first, &sequence.tokens, &sequence.text)?
            }
            (Some(_), _) => constraint.status()? == ConstraintStatus::Met,
            (None, _) => self.stopper.allowed(constraint, &mut self.mask)? == ConstraintStatus::Met,
        };
        sequence.constraint_unmet = !is_met;
        if !self.is_finished() && self.mask.allows_none() {
            if !is_met {
                return Err(Error::DeadEnd { generated: self.sequence.tokens.len() });
            }
            self.end(FinishReason::Complete);
        }
        Ok(())
    }

    fn end(&mut self, reason: FinishReason) {
        self.sequence.finish_reason = Some(self.stopper.finish(reason, &mut self.sequence.text));
    }
}

impl Strategy for Plain {
    fn start(&mut self, start: Start<'_>) -> Result<()> {
        self.stopper.cap(start.room());
        self.begin(start.prompt, start.limits.vocab_size)?;
        self.next = (!self.is_finished()).then_some(start.root);
        Ok(())
    }

    fn nodes(&self) -> &[Node] {
        self.next.as_slice()
    }

    fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
        self.tree_queries(self.nodes(), out);
    }

    fn advance(&mut self, step: Step<'_>) -> Result<()> {
        let token = self.step_at(step.rows, 0)?;
        self.check_time(step.elapsed);
        self.tip = self.next.map(|node| node.id());
        self.next = (!self.is_finished()).then(|| Node::new(token, self.tip));
        Ok(())
    }

    fn committed(&self) -> Option<&Sequence> {
        Some(&self.sequence)
    }

    fn tip(&self) -> Option<NodeId> {
        self.tip
    }

    fn time_limit(&self) -> Option<Duration> {
        self.stopper.time_limit()
    }

    fn cancel(&mut self) {
        self.end(FinishReason::Cancelled);
        self.next = None;
    }

    fn finish(&mut self) -> Result<Output> {
        Ok(Output { sequences: vec![self.sequence.clone()], ..Output::default() })
    }
}

impl fmt::Debug for Plain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plain")
            .field("stopper", &self.stopper)
            .field("sequence", &self.sequence)
            .finish_non_exhaustive()
    }
}
