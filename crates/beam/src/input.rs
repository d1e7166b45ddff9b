use decode_core::{Rows, TokenId, TokenMask};

use crate::{Error, Result};

/// The part of a row that [`BeamSearch::step_top`](crate::BeamSearch::step_top) needs, for logits that stay on a GPU.
#[derive(Clone, Copy, Debug)]
pub struct TopLogits<'a> {
    logits: &'a [(TokenId, f32)],
    log_sum_exp: f32,
}

impl<'a> TopLogits<'a> {
    /// A row's best tokens with their logits, in any order, and the log-sum-exp of the whole row. For
    /// log-probabilities, that is 0.
    pub fn new(logits: &'a [(TokenId, f32)], log_sum_exp: f32) -> Self {
        Self { logits, log_sum_exp }
    }

    /// The tokens that can be picked, with their log-probabilities.
    pub(crate) fn logprobs(self) -> impl Iterator<Item = (TokenId, f32)> + 'a {
        let logprobs = self.logits.iter().map(move |&(token, logit)| (token, logit - self.log_sum_exp));
        logprobs.filter(|(_, logprob)| logprob.is_finite())
    }

    /// `seen` is scratch space as wide as a row.
    pub(crate) fn check(&self, beam: usize, seen: &mut TokenMask) -> Result<()> {
        if self.log_sum_exp.is_nan() || self.log_sum_exp == f32::INFINITY {
            return Err(Error::LogSumExp { beam, value: self.log_sum_exp });
        }
        let vocab_size = seen.vocab_size();
        seen.reset(vocab_size);
        for &(token, _) in self.logits {
            if token as usize >= vocab_size {
                return Err(decode_core::Error::UnknownToken { token, vocab_size }.into());
            }
            if seen.allows(token) {
                return Err(Error::RepeatedToken { beam, token });
            }
            seen.set(token, true);
        }
        Ok(())
    }
}

/// A step's logits, for each live beam.
pub(crate) enum Input<'a> {
    Rows(&'a mut dyn Rows),
    Top(&'a [TopLogits<'a>]),
}
