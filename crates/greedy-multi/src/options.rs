use decode_core::TokenId;

use crate::error::check_size;
use crate::{Error, Result};

const MAX_BATCH_SIZE: usize = 1 << 20;
/// Devices count in 32 bits, and slices share the limit so that both take the same input.
pub(crate) const MAX_COUNT: usize = i32::MAX as usize;

/// The rules of a selection. They are checked once, when a selector is built.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SelectorOptions {
    pub(crate) vocab_size: usize,
    pub(crate) end_token: TokenId,
    pub(crate) max_tokens: usize,
    pub(crate) loss_threshold: Option<f32>,
    pub(crate) no_repeat: bool,
    pub(crate) no_end_token: bool,
}

impl SelectorOptions {
    /// For heads that give `vocab_size` logits each. Slots that are not valid hold `end_token`.
    pub fn new(vocab_size: usize, end_token: TokenId) -> Self {
        Self {
            vocab_size,
            end_token,
            max_tokens: usize::MAX,
            loss_threshold: None,
            no_repeat: true,
            no_end_token: true,
        }
    }

    /// Stops a row when it is this long, prior tokens included. The default is no limit.
    #[must_use]
    pub fn max_tokens(self, max_tokens: usize) -> Self {
        Self { max_tokens, ..self }
    }

    /// A slot whose task loss is at or below `threshold` is done, and holds the end token. The default is none.
    #[must_use]
    pub fn loss_threshold(self, threshold: impl Into<Option<f32>>) -> Self {
        Self { loss_threshold: threshold.into(), ..self }
    }

    /// Whether a row's prior tokens and earlier picks are banned. The default is true.
    #[must_use]
    pub fn no_repeat(self, no_repeat: bool) -> Self {
        Self { no_repeat, ..self }
    }

    /// Whether the end token is banned. The default is true. Otherwise it is picked like any other, and a valid slot
    /// that holds it finishes the row.
    #[must_use]
    pub fn no_end_token(self, no_end_token: bool) -> Self {
        Self { no_end_token, ..self }
    }

    pub(crate) fn check(&self, batch_size: usize) -> Result<()> {
        check_size("batch size", batch_size, MAX_BATCH_SIZE)?;
        check_size("batch size times the vocabulary", self.vocab_size.saturating_mul(batch_size.max(1)), MAX_COUNT)?;
        if self.loss_threshold.is_some_and(f32::is_nan) {
            return Err(Error::NanThreshold);
        }
        self.check_token("the end token", self.end_token)
    }

    pub(crate) fn check_token(&self, what: &'static str, token: TokenId) -> Result<()> {
        let vocab_size = self.vocab_size;
        if (token as usize) < vocab_size { Ok(()) } else { Err(Error::UnknownToken { what, token, vocab_size }) }
    }

    pub(crate) fn check_step(&self, batch_size: usize, shape: [usize; 3], has_loss: bool) -> Result<()> {
        if [shape[0], shape[2]] != [batch_size, self.vocab_size] {
            return Err(Error::LogitShape { shape, batch_size, vocab_size: self.vocab_size });
        }
        if self.loss_threshold.is_some() && !has_loss { Err(Error::MissingLoss) } else { Ok(()) }
    }

    /// The tokens that a row with these prior tokens starts out unable to pick.
    pub(crate) fn banned(&self, prior: &[TokenId]) -> impl Iterator<Item = TokenId> {
        let repeats = if self.no_repeat { prior } else { &[] };
        repeats.iter().copied().chain(self.no_end_token.then_some(self.end_token))
    }
}
