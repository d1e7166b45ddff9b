use std::sync::Arc;

use crate::TokenId;

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong in building or running a chain.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("{}", decode_core::Error::NothingToPick)]
    NothingToPick,
    #[error("stage `{stage}`: `{field}` is {value}; it must be {expected}")]
    InvalidSetting { stage: &'static str, field: &'static str, value: String, expected: &'static str },
    #[error("stage `{stage}` draws the token, so `{next}` cannot follow it; put `{stage}` last")]
    StageAfterDraw { stage: &'static str, next: &'static str },
    #[error("the chain has {count} {what}; use at most {limit}")]
    TooManyStages { what: &'static str, count: usize, limit: usize },
    #[error("stage `{stage}` is not a penalty, bias or ban, so it cannot be a processor; use it in a chain")]
    NotAProcessor { stage: &'static str },
    #[error("stage `{stage}`: token id {token} is outside the vocabulary; ids must be below {vocab_size}")]
    UnknownToken { stage: &'static str, token: TokenId, vocab_size: usize },
    #[error("there is no preset `{name}`; use `llama.cpp` or `transformers`")]
    UnknownPreset { name: String },
    #[error("the array came back with {size} candidates that are not among the {lent} lent; edit them in place")]
    ForeignCandidates { size: usize, lent: usize },
    #[error("stage `{stage}` failed: {cause}")]
    Custom { stage: &'static str, cause: Arc<dyn std::error::Error + Send + Sync> },
    #[error("stage `{stage}` tosses a coin or follows one sequence, so beams cannot share it; use it in a chain")]
    NotAWarper { stage: &'static str },
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::NothingToPick => Self::NothingToPick,
            error => Self::other(error),
        }
    }
}
