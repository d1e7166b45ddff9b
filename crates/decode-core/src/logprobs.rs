use crate::{RowQuery, TokenId};

/// Which log-probabilities a strategy records in its [`Sequence`](crate::Sequence).
///
/// By default it records the model's own log-probability of each generated token, and no others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Logprobs {
    /// How many of the likeliest tokens to list beside each generated one.
    pub top: usize,
    /// Whether to describe the distribution that was drawn from, after every processor, stage and constraint, in place
    /// of the model's own.
    pub processed: bool,
}

impl Logprobs {
    /// Sets [`top`](#structfield.top).
    #[must_use]
    pub fn top(self, top: usize) -> Self {
        Self { top, ..self }
    }

    /// Sets [`processed`](#structfield.processed).
    #[must_use]
    pub fn processed(self, processed: bool) -> Self {
        Self { processed, ..self }
    }

    /// The [`top`](#structfield.top) likeliest tokens of a row of logits, with their log-probabilities, best first.
    /// Tokens that cannot be picked are left out.
    pub fn top_of(&self, row: &[f32]) -> Vec<(TokenId, f32)> {
        if self.top == 0 {
            return Vec::new();
        }
        RowQuery::new(0, self.top).answer(row).logprobs().collect()
    }
}
