use std::sync::Arc;

use crate::{NodeId, TokenId};

/// A result whose error is [`Error`] unless stated.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong between a model and its text.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    #[error("no token can be picked: every logit is NaN, minus infinity, banned or masked")]
    NothingToPick,
    #[error("the model's logits are NaN; its weights may be damaged")]
    NanLogits,
    #[error("the constraint allows no token after {generated} generated ones, and is not met")]
    DeadEnd { generated: usize },
    #[error("the prompt is empty; give at least one token")]
    EmptyPrompt,
    #[error("{tokens} tokens do not fit the model's context of {context}; shorten the prompt")]
    ContextExceeded { tokens: usize, context: usize },
    #[error("token id {token} is outside the vocabulary; ids must be below {vocab_size}")]
    UnknownToken { token: TokenId, vocab_size: usize },
    #[error("a stop string is empty; remove it")]
    EmptyStopString,
    #[error("stop strings need text; call `Stopper::text` with the vocabulary first")]
    NoVocabulary,
    #[error("the model does not hold {node}: it was never evaluated, or `retain` dropped it")]
    StaleNode { node: NodeId },
    #[error("the model keeps no state at {node}; go on from its `resume_point`, or make it an anchor")]
    CannotResume { node: NodeId },
    #[error("the head cannot guess after {node}; its parent must have had a row since the last retain, or be a guess")]
    CannotGuess { node: NodeId },
    #[error("the model already holds {node}; make a new node to evaluate a token again")]
    DuplicateNode { node: NodeId },
    /// Nothing changed, so the call can be made again once `retain` has freed room.
    #[error("the cache holds {capacity} tokens and {needed} are needed; run fewer sequences or use a larger cache")]
    CacheFull { needed: usize, capacity: usize },
    /// Nothing changed, so the call can be made again once `retain` has dropped branches.
    #[error("the model holds at most {limit} branches and {needed} are needed; use fewer beams or a smaller batch")]
    TooManyTips { needed: usize, limit: usize },
    #[error("one call has {count} {what} and the model takes at most {limit}; split the call")]
    CallTooLarge { what: &'static str, count: usize, limit: usize },
    /// A failed call left the model's cache in doubt. `retain(&[])` makes the model usable again.
    #[error("the model's cache was lost: {cause}")]
    MustClear { cause: Box<Error> },
    #[error("expected {expected} rows of logits and got {actual}")]
    RowCount { expected: usize, actual: usize },
    #[error("got {values} logits where a row has {width}")]
    RowWidth { values: usize, width: usize },
    #[error("node {node} has parent {parent}; a parent must come before its children")]
    ParentOutOfOrder { node: usize, parent: usize },
    #[error("the mask has {actual} entries; {nodes} tokens need {nodes} x {nodes}")]
    MaskSize { nodes: usize, actual: usize },
    #[error("row {node} of the mask is not node {node} and its ancestors")]
    MalformedMask { node: usize },
    #[error("the request has not begun; call `begin` first")]
    NotBegun,
    #[error("the request has already begun; build a new strategy for each prompt")]
    AlreadyBegun,
    #[error("the request has finished and takes no more logits")]
    Finished,
    /// An error of a model, strategy or constraint from another crate. Downcast it to get its own type back.
    #[error(transparent)]
    Other(Arc<dyn std::error::Error + Send + Sync>),
    #[error("one step needs {needed} rows of logits and there is memory for {limit}; use fewer beams or sequences")]
    TooManyRows { needed: usize, limit: usize },
    #[error("{name:?} is not a {what}; use one of {}", known.join(", "))]
    UnknownName { what: &'static str, name: String, known: &'static [&'static str] },
}

impl Error {
    /// Wraps an error, or a message, of your own.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(Arc::from(error.into()))
    }

    /// Whether the same call can succeed after the model forgets other nodes.
    pub fn is_out_of_room(&self) -> bool {
        matches!(self, Self::CacheFull { .. } | Self::TooManyTips { .. })
    }
}
