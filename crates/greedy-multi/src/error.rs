use decode_core::TokenId;

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong in a selection. A selector that refuses a call is unchanged.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("{values} logits do not have the shape {shape:?} (batch, slots, vocabulary)")]
    LogitCount { values: usize, shape: [usize; 3] },
    #[error("the logits have the shape {shape:?}, but the selector takes [{batch_size}, slots, {vocab_size}]")]
    LogitShape { shape: [usize; 3], batch_size: usize, vocab_size: usize },
    #[error("there are {values} task losses for {batch_size} rows of {slots} slots; give one per slot")]
    LossCount { values: usize, batch_size: usize, slots: usize },
    #[error("the task losses have the shape {shape:?}, but the logits need {expected:?} (batch, slots)")]
    LossShape { shape: [usize; 2], expected: [usize; 2] },
    #[error("a loss threshold is set, but the heads have no task loss; give one, or remove the threshold")]
    MissingLoss,
    #[error("the loss threshold is NaN; give a number, or remove it")]
    NanThreshold,
    #[error("there are {count} {what} for a batch of {batch_size}; give one per row")]
    PriorCount { what: &'static str, count: usize, batch_size: usize },
    #[error("{what} {token} is outside the vocabulary; ids must be below {vocab_size}")]
    UnknownToken { what: &'static str, token: TokenId, vocab_size: usize },
    #[error("there is no row {row} in a batch of {batch_size}")]
    UnknownRow { row: usize, batch_size: usize },
    #[error("the draft has no root; make it with `Draft::new` and the last token so far")]
    RootlessDraft,
    #[error("the {what} is {size} and the limit is {limit}; use a smaller one")]
    TooLarge { what: &'static str, size: usize, limit: usize },
    #[error("the {what} are on {actual}, not on {expected}; move them with `to_device`")]
    WrongDevice { what: &'static str, actual: String, expected: String },
    #[error("reading from the device failed: {reason}")]
    Read { reason: String },
    #[error(transparent)]
    Core(#[from] decode_core::Error),
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Core(error) => error,
            error => Self::other(error),
        }
    }
}

pub(crate) fn check_size(what: &'static str, size: usize, limit: usize) -> Result<()> {
    if size > limit { Err(Error::TooLarge { what, size, limit }) } else { Ok(()) }
}
