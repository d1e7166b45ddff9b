//! The few tokens of a row that stand for it, when the row stays on a device.

use decode_core::row::{LogSoftmax, keep_best};
use decode_core::{Error, Result, RowQuery, Rows, TokenId, TokenMask};

/// Tokens listed beyond those needed when something edits the row, so that enough remain after bans and penalties. With 4
/// beams the list then takes half a kilobyte.
const SPARE_FOR_EDITS: usize = 56;

/// What a step needs of one beam's row.
#[derive(Clone, Copy)]
pub(crate) struct Needs<'a> {
    pub(crate) beam: usize,
    /// How many of the best tokens, once the row has been edited.
    pub(crate) count: usize,
    /// The tokens that matter wherever they rank.
    pub(crate) named: &'a [TokenId],
    /// How many of the likeliest tokens to record.
    pub(crate) top: usize,
}

impl Needs<'_> {
    /// Appends the queries that meet these needs, if they are small enough. The first is for the best tokens.
    pub(crate) fn queries<'m>(self, mask: Option<&'m TokenMask>, is_edited: bool, out: &mut Vec<RowQuery<'m>>) {
        if self.count.max(self.top) > RowQuery::LARGEST_COUNT {
            return;
        }
        let spare = if is_edited { SPARE_FOR_EDITS } else { 0 };
        out.push(RowQuery::new(self.beam, (self.count + spare).min(RowQuery::LARGEST_COUNT)).masked(mask));
        if self.top > 0 {
            out.push(RowQuery::new(self.beam, self.top));
        }
        if !self.named.is_empty() {
            out.push(RowQuery::of_tokens(self.beam, self.named));
        }
    }
}

pub(crate) struct Shortlist {
    /// Tokens that can be picked and their keys, best first.
    tokens: Vec<(TokenId, f32)>,
    /// Turns a key into a log-probability.
    softmax: LogSoftmax,
    /// No token that is allowed and not listed has a higher log-probability.
    ceiling: f32,
}

impl Shortlist {
    pub(crate) fn new() -> Self {
        Self { tokens: Vec::new(), softmax: unchanged(), ceiling: f32::NEG_INFINITY }
    }

    /// Takes the `count` best of some log-probabilities. Tokens that are not listed count as banned.
    pub(crate) fn take(&mut self, logprobs: impl Iterator<Item = (TokenId, f32)>, count: usize) {
        self.tokens.clear();
        logprobs.filter(|&(_, logprob)| logprob > f32::NEG_INFINITY).for_each(|token| self.tokens.push(token));
        keep_best(&mut self.tokens, count);
        self.softmax = unchanged();
        self.ceiling = f32::NEG_INFINITY;
    }

    /// Takes the answers to the [`queries`](Needs::queries) about one row, of which there must be at least one.
    pub(crate) fn fetch(&mut self, rows: &mut dyn Rows, queries: &[RowQuery<'_>], vocab_size: usize) -> Result<()> {
        let answers = rows.best(queries)?;
        let best = answers.first().ok_or(Error::RowCount { expected: queries.len(), actual: 0 })?;
        if best.vocab_size() != vocab_size {
            return Err(Error::RowWidth { values: best.vocab_size(), width: vocab_size });
        }
        self.softmax = best.softmax();
        self.ceiling = best.logprobs().nth(queries[0].count - 1).map_or(f32::NEG_INFINITY, |(_, logprob)| logprob);
        self.tokens.clear();
        self.tokens.extend(answers.iter().flat_map(|answer| answer.tokens()));
        keep_best(&mut self.tokens, usize::MAX);
        self.tokens.dedup_by_key(|&mut (token, _)| token);
        Ok(())
    }

    /// Whether the `count` best of the whole row are listed, given the `edited` values of the listed tokens. No edit may
    /// have raised a value.
    pub(crate) fn holds_best(&self, count: usize, edited: &[f32]) -> bool {
        let clear_of_the_rest = self.tokens.iter().filter(|&&(token, _)| edited[token as usize] > self.ceiling);
        self.is_whole() || clear_of_the_rest.count() >= count
    }

    /// Whether every token that may be picked is listed.
    pub(crate) fn is_whole(&self) -> bool {
        self.ceiling == f32::NEG_INFINITY
    }

    pub(crate) fn tokens(&self) -> &[(TokenId, f32)] {
        &self.tokens
    }

    pub(crate) fn softmax(&self) -> LogSoftmax {
        self.softmax
    }

    /// Minus infinity for a token that is not listed.
    pub(crate) fn key(&self, token: TokenId) -> f32 {
        self.tokens.iter().find(|&&(listed, _)| listed == token).map_or(f32::NEG_INFINITY, |&(_, key)| key)
    }
}

/// For keys that are log-probabilities already. The negative zero leaves a log-probability of 0 its sign.
fn unchanged() -> LogSoftmax {
    LogSoftmax::from_parts(0.0, -0.0)
}
