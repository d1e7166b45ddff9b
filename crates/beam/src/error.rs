use std::fmt;

use decode_core::TokenId;

use crate::{MAX_BEAMS, MAX_PHRASE_TOKENS};

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a search, or a ranking of choices, cannot be built, begun or continued.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("the number of beams is 0; use at least 1")]
    NoBeams,
    #[error("{width} beams are more than the limit of {MAX_BEAMS}; use fewer")]
    TooWide { width: usize },
    #[error("{width} beams do not split into {groups} equal groups; use a number of groups that divides {width}")]
    UnevenGroups { width: usize, groups: usize },
    #[error("{width} beams cannot return {results} sequences; ask for 1 to {width}, or use more beams")]
    ResultCount { results: usize, width: usize },
    #[error("the {option} is {value}; it must be {expected}")]
    OutOfRange { option: Setting, value: f32, expected: &'static str },
    #[error("a diversity penalty of {penalty} does nothing with one group; use two or more groups, or remove it")]
    PenaltyWithoutGroups { penalty: f32 },
    #[error("required phrase {index} is empty, or has an empty alternative; give it at least one token")]
    EmptyPhrase { index: usize },
    #[error("required phrase {index} has token id {token}, outside the vocabulary; ids must be below {vocab_size}")]
    UnknownPhraseToken { index: usize, token: TokenId, vocab_size: usize },
    #[error(
        "the required phrases have {tokens} tokens and the limit is {MAX_PHRASE_TOKENS}; use fewer or shorter ones"
    )]
    PhrasesTooLong { tokens: usize },
    #[error(
        "{width} beams for each count of required tokens make {beams}, more than the limit of {MAX_BEAMS}; \
         use fewer beams or shorter phrases"
    )]
    TooManyPhraseBeams { width: usize, beams: usize },
    #[error(
        "the search keeps up to {beams} beams and the model has room for {room}; use fewer beams or a larger cache"
    )]
    ModelTooSmall { beams: usize, room: usize },
    #[error("the closed set has no sequences; give at least one")]
    EmptySet,
    #[error("sequence {index} of the closed set is empty; give it at least one token")]
    EmptySequence { index: usize },
    #[error("the closed set has {tokens} tokens in all and the limit is {limit}; use fewer or shorter sequences")]
    SetTooLarge { tokens: usize, limit: usize },
    #[error("item {index} cannot be excluded, as the closed set has {items}; indices count from 0")]
    UnknownItem { index: usize, items: usize },
    #[error("all {items} items of the closed set are excluded; leave at least one")]
    AllExcluded { items: usize },
    #[error(
        "item {index} of the closed set begins a longer one, and there is no end token to tell them apart; \
         give an end token, or leave one of them out"
    )]
    PrefixWithoutEndToken { index: usize },
    #[error("item {index} of the closed set has the end token {token} before its end; use another end token")]
    EndTokenInsideItem { index: usize, token: TokenId },
    #[error("{option} needs whole rows of logits; apply it before picking the top logits, or call `step`")]
    NeedsWholeRows { option: &'static str },
    #[error("the top logits of beam {beam} list token {token} twice; list each token once")]
    RepeatedToken { beam: usize, token: TokenId },
    #[error("the log-sum-exp of beam {beam} is {value}; leave NaN and plus infinity out of the row")]
    LogSumExp { beam: usize, value: f32 },
    /// An error of the rows, a processor or a constraint, or a search that found nothing.
    #[error(transparent)]
    Core(#[from] decode_core::Error),
    #[error("beam sampling does not combine with {option}; leave out one of the two")]
    SamplingConflict { option: &'static str },
    #[error("there are no choices; give at least one")]
    NoChoices,
    #[error("choice {index} holds the end token {token}; leave it out, as one is added after each choice")]
    EndTokenInChoice { index: usize, token: TokenId },
}

/// The number of a [`BeamOptions`](crate::BeamOptions) that an error is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named after its setter")]
pub enum Setting {
    LengthPenalty,
    DiversityPenalty,
    Temperature,
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LengthPenalty => "length penalty",
            Self::DiversityPenalty => "diversity penalty",
            Self::Temperature => "temperature of a beam search",
        })
    }
}

impl From<Error> for decode_core::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Core(error) => error,
            error => Self::other(error),
        }
    }
}
