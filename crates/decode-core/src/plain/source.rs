//! The row that a token comes from, wherever it lies.

use crate::row::LogSoftmax;
use crate::{BestLogits, Logits, Result, RowQuery, Rows, Sampler, TokenId, TokenMask};

pub(super) enum Source<'a> {
    Host(&'a [f32]),
    Device { rows: &'a mut dyn Rows, index: usize, best: BestLogits },
}

impl<'a> Source<'a> {
    pub(super) fn new(rows: &'a mut dyn Rows, index: usize) -> Result<Self> {
        if !rows.is_on_device() {
            return Ok(Self::Host(rows.row(index)?));
        }
        let best = RowQuery::new(index, RowQuery::USUAL_COUNT).ask(rows)?;
        Ok(Self::Device { rows, index, best })
    }

    pub(super) fn width(&self) -> usize {
        match self {
            Self::Host(row) => row.len(),
            Self::Device { best, .. } => best.vocab_size(),
        }
    }

    pub(super) fn sample(&mut self, sampler: &mut dyn Sampler, mask: Option<&TokenMask>) -> Result<TokenId> {
        match self {
            Self::Host(row) => sampler.sample(Logits::new(row).masked(mask)),
            Self::Device { rows, index, .. } => sampler.sample_at(*rows, *index, mask),
        }
    }

    pub(super) fn distribution(
        &mut self,
        sampler: &mut dyn Sampler,
        mask: Option<&TokenMask>,
        out: &mut Vec<(TokenId, f32)>,
    ) -> Result<()> {
        match self {
            Self::Host(row) => sampler.distribution(Logits::new(row).masked(mask), out),
            Self::Device { rows, index, .. } => sampler.distribution_at(*rows, *index, mask, out),
        }
    }

    /// The likeliest of `tokens`, unless none can be picked.
    pub(super) fn best_of(&mut self, tokens: &[TokenId]) -> Result<Option<TokenId>> {
        let best = self.ask(RowQuery::of_tokens(0, tokens))?;
        Ok(best.tokens().first().map(|&(token, _)| token))
    }

    /// The model's own log-probability of `token`, which must be within the row.
    pub(super) fn logprob(&mut self, token: TokenId) -> Result<f32> {
        match self {
            Self::Host(row) => Ok(LogSoftmax::new(row).of(row[token as usize])),
            Self::Device { rows, index, best } => {
                let logit = match best.logit(token) {
                    None => RowQuery::of_tokens(*index, &[token]).ask(*rows)?.logit(token),
                    listed => listed,
                };
                Ok(best.softmax().of(logit.unwrap_or(f32::NEG_INFINITY)))
            }
        }
    }

    /// The model's own `count` likeliest tokens, with their log-probabilities.
    pub(super) fn top_logprobs(&mut self, count: usize) -> Result<Vec<(TokenId, f32)>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        Ok(self.ask(RowQuery::new(0, count))?.logprobs().collect())
    }

    /// Answers `query` for this row, whichever row it names.
    fn ask(&mut self, mut query: RowQuery<'_>) -> Result<BestLogits> {
        match self {
            Self::Host(row) => Ok(query.answer(row)),
            Self::Device { rows, index, .. } => {
                query.row = *index;
                query.ask(*rows)
            }
        }
    }
}
