use std::fmt;
use std::time::Duration;

use crate::row::{self, LogSoftmax};
use crate::{
    Constraint, ConstraintStatus, Error, FinishReason, History, Logits, Logprobs, Node, NodeId, Output, Result,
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
        if let Some(constraint) = &mut self.constraint
            && self.stopper.has_stop_strings()
        {
            self.first_constraint = Some(constraint.fork()?);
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
        let (sampler, logits) = self.sampler_and_logits(row)?;
        let token = match sampler.sample(logits) {
            Err(Error::NothingToPick) => self.closing_token(row)?,
            picked => picked?,
        };
        self.commit(token, row)?;
        Ok(token)
    }

    /// Replaces `out` with the distribution that [`step`](Self::step) would draw from.
    pub fn distribution(&mut self, row: &[f32], out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        let (sampler, logits) = self.sampler_and_logits(row)?;
        match sampler.distribution(logits, out) {
            Err(Error::NothingToPick) => *out = vec![(self.closing_token(row)?, 1.0)],
            listed => listed?,
        }
        if self.logprobs.processed {
            self.drawn_from.clone_from(out);
        }
        Ok(())
    }

    /// Commits a token that you drew yourself from the [`distribution`](Self::distribution) of `row`.
    pub fn commit(&mut self, token: TokenId, row: &[f32]) -> Result<()> {
        self.check(row)?;
        if token as usize >= row.len() {
            return Err(Error::UnknownToken { token, vocab_size: row.len() });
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

    /// Ends the sequence if `elapsed` has reached the stopper's time limit.
    pub fn check_time(&mut self, elapsed: Duration) {
        self.sequence.finish_reason = self.stopper.check_time(elapsed, &mut self.sequence.text);
    }

    /// Appends the tokens that the constraint forces next.
    pub fn forced(&mut self, out: &mut Vec<TokenId>) -> Result<()> {
        self.constraint.as_mut().map_or(Ok(()), |constraint| constraint.forced(out))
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

    fn check(&self, row: &[f32]) -> Result<()> {
        match self.vocab_size {
            _ if self.is_finished() => Err(Error::Finished),
            None => Err(Error::NotBegun),
            Some(width) if width != row.len() => Err(Error::RowWidth { values: row.len(), width }),
            _ => Ok(()),
        }
    }

    fn sampler_and_logits<'a>(&'a mut self, row: &'a [f32]) -> Result<(&'a mut dyn Sampler, Logits<'a>)> {
        self.check(row)?;
        Ok((&mut *self.sampler, Logits::new(row).masked(self.constraint.is_some().then_some(&self.mask))))
    }

    /// The likeliest end token, for a sequence that has met its constraint and whose sampler bans all that is left, as
    /// a minimum length does.
    fn closing_token(&self, row: &[f32]) -> Result<TokenId> {
        if self.constraint.is_none() || self.sequence.constraint_unmet {
            return Err(Error::NothingToPick);
        }
        let ends = self.stopper.end_token_ids();
        let logits: Vec<_> = ends.iter().map(|&token| row[token as usize]).collect();
        row::argmax(&logits).map(|index| ends[index as usize]).ok_or(Error::NothingToPick)
    }

    fn record_logprobs(&mut self, token: TokenId, row: &[f32]) -> Result<()> {
        let (logprob, top) = if self.logprobs.processed {
            if self.drawn_from.is_empty() {
                self.distribution(row, &mut Vec::new())?;
            }
            let listed = self.drawn_from.iter().find(|&&(listed, _)| listed == token);
            let logprob = listed.map_or(f32::NEG_INFINITY, |(_, probability)| probability.ln());
            let top = self.logprobs.top_of_distribution(&mut self.drawn_from);
            self.drawn_from.clear();
            (logprob, top)
        } else {
            (LogSoftmax::new(row).of(row[token as usize]), self.logprobs.top_of(row))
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

    fn advance(&mut self, step: Step<'_>) -> Result<()> {
        let token = self.step(step.rows.row(0)?)?;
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
