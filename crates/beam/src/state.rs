use decode_core::{Constraint, ConstraintStatus, FinishReason, Result, Stopper, TokenId, TokenMask};

use crate::phrases::Phrases;
use crate::text_hash::TextHash;
use crate::trail::Tail;

/// Where one sequence stands with the stop rules, the constraint and the required phrases.
pub(crate) struct State {
    pub(crate) tail: Tail,
    pub(crate) stopper: Stopper,
    pub(crate) matched: Vec<usize>,
    /// The bytes of its tokens, if results must have different texts.
    pub(crate) spelling: Option<TextHash>,
    /// The constraint, and what it allows next.
    constraint: Option<(Box<dyn Constraint>, TokenMask)>,
    status: ConstraintStatus,
}

impl State {
    /// The empty sequence.
    pub(crate) fn root(
        stopper: Stopper,
        constraint: Option<Box<dyn Constraint>>,
        phrases: &Phrases,
        vocab_size: usize,
        distinct_texts: bool,
    ) -> Result<Self> {
        let constraint = constraint.map(|constraint| (constraint, TokenMask::new(vocab_size)));
        let spelling = distinct_texts.then_some(TextHash::EMPTY);
        Self { tail: None, stopper, matched: phrases.start(), spelling, constraint, status: ConstraintStatus::Met }
            .settle()
    }

    /// The sequence with one more token, which the mask allowed, and which ends at `tail`. `text` is scratch space.
    pub(crate) fn child(&mut self, token: TokenId, tail: Tail, phrases: &Phrases, text: &mut String) -> Result<Self> {
        let mut stopper = self.stopper.clone();
        text.clear();
        stopper.push(token, text);
        let constraint = match &mut self.constraint {
            Some((constraint, mask)) if !stopper.is_end_token(token) => {
                let mut fork = constraint.fork()?;
                fork.advance(token)?;
                Some((fork, TokenMask::new(mask.vocab_size())))
            }
            _ => None,
        };
        let spelling = self.spelling.zip(stopper.vocabulary());
        let spelling = spelling.map(|(spelling, vocabulary)| spelling.followed_by(vocabulary.bytes(token)));
        Self {
            tail,
            stopper,
            matched: phrases.advance(&self.matched, token),
            spelling,
            constraint,
            status: self.status,
        }
        .settle()
    }

    pub(crate) fn mask(&self) -> Option<&TokenMask> {
        self.constraint.as_ref().map(|(_, mask)| mask)
    }

    /// Replaces `out` with the tokens that compete apart from the others, by rising id: with required phrases, those that
    /// may advance one, and the end tokens.
    pub(crate) fn helpful_tokens(&self, phrases: &Phrases, out: &mut Vec<TokenId>) {
        out.clear();
        if !phrases.is_empty() {
            phrases.helpful_tokens(&self.matched, out);
            out.extend(self.stopper.end_token_ids());
            out.sort_unstable();
            out.dedup();
        }
    }

    /// Whether there is a constraint, and it lets the sequence end here.
    pub(crate) fn has_met_constraint(&self) -> bool {
        self.constraint.is_some() && self.status == ConstraintStatus::Met
    }

    pub(crate) fn is_dead_end(&self) -> bool {
        self.status == ConstraintStatus::DeadEnd
    }

    pub(crate) fn is_met(&self, phrases: &Phrases) -> bool {
        self.status == ConstraintStatus::Met && phrases.are_met(&self.matched)
    }

    /// Asks the constraint now, so that a sequence that cannot go on never takes a beam.
    fn settle(mut self) -> Result<Self> {
        let Some((constraint, mask)) = &mut self.constraint else { return Ok(self) };
        if self.stopper.finish_reason().is_some() {
            self.status = constraint.status()?;
            return Ok(self);
        }
        self.status = self.stopper.allowed(constraint, mask)?;
        if mask.allows_none() {
            if self.status == ConstraintStatus::Met {
                self.stopper.finish(FinishReason::Complete, &mut String::new());
            } else {
                self.status = ConstraintStatus::DeadEnd;
            }
        }
        Ok(self)
    }
}
