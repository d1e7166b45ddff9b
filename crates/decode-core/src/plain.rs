use std::fmt;
use std::time::Duration;

use crate::row::LogSoftmax;
use crate::{
    Constraint, ConstraintStatus, Error, FinishReason, History, Logits, Node, NodeId, Output, Result, Sampler,
    Sequence, Start, Step, Stopper, Strategy, TokenId, TokenMask,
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
    mask: TokenMask,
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
            mask: TokenMask::default(),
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

    /// Begins after `prompt`, for rows of `vocab_size` logits. A decoder calls this itself.
    pub fn begin(&mut self, prompt: &[TokenId], vocab_size: usize) -> Result<()> {
        if self.mask.vocab_size() > 0 {
            return Err(Error::AlreadyBegun);
        }
        if let Some(&token) = self.stopper.end_token_ids().last().filter(|&&token| token as usize >= vocab_size) {
            return Err(Error::UnknownToken { token, vocab_size });
        }
        self.history = prompt.to_vec();
        self.sampler.start(prompt);
        self.mask.reset(vocab_size);
        self.settle()
    }

    /// Picks the next token from `row` and commits it.
    pub fn step(&mut self, row: &[f32]) -> Result<TokenId> {
        let (sampler, logits) = self.sampler_and_logits(row)?;
        let token = sampler.sample(logits)?;
        self.commit(token, row)?;
        Ok(token)
    }

    /// Replaces `out` with the distribution that [`step`](Self::step) would draw from.
    pub fn distribution(&mut self, row: &[f32], out: &mut Vec<(TokenId, f32)>) -> Result<()> {
        let (sampler, logits) = self.sampler_and_logits(row)?;
        sampler.distribution(logits, out)
    }

    /// Commits a token that you drew yourself from the [`distribution`](Self::distribution) of `row`.
    pub fn commit(&mut self, token: TokenId, row: &[f32]) -> Result<()> {
        self.check(row)?;
        let &logit = row.get(token as usize).ok_or(Error::UnknownToken { token, vocab_size: row.len() })?;
        let logprob = LogSoftmax::new(row).of(logit);
        self.sampler.commit(token);
        self.history.push(token);
        self.sequence.tokens.push(token);
        self.sequence.logprobs.push(logprob);
        self.sequence.score += logprob;
        self.stopper.push(token, &mut self.sequence.text);
        if let Some(constraint) = self.constraint.as_mut().filter(|_| !self.stopper.is_end_token(token)) {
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
        match self.mask.vocab_size() {
            _ if self.is_finished() => Err(Error::Finished),
            0 => Err(Error::NotBegun),
            width if width != row.len() => Err(Error::RowWidth { values: row.len(), width }),
            _ => Ok(()),
        }
    }

    fn sampler_and_logits<'a>(&'a mut self, row: &'a [f32]) -> Result<(&'a mut dyn Sampler, Logits<'a>)> {
        self.check(row)?;
        Ok((&mut *self.sampler, Logits::new(row).masked(self.constraint.is_some().then_some(&self.mask))))
    }

    /// Brings the finish reason and the next mask up to date with the tokens so far.
    fn settle(&mut self) -> Result<()> {
        self.sequence.finish_reason = self.stopper.finish_reason();
        let finished = self.is_finished();
        let Some(constraint) = &mut self.constraint else { return Ok(()) };
        let status = if finished { constraint.status()? } else { self.stopper.allowed(constraint, &mut self.mask)? };
        self.sequence.constraint_unmet = status != ConstraintStatus::Met;
        if !finished && self.mask.allows_none() {
            if self.sequence.constraint_unmet {
                return Err(Error::DeadEnd { generated: self.sequence.tokens.len() });
            }
            self.sequence.finish_reason = Some(self.stopper.finish(FinishReason::Complete, &mut self.sequence.text));
        }
        Ok(())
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
