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
}
