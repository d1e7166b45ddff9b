use decode_core::{RequestId, TokenId};

use crate::{Answer, Error, Result};

/// What is new in one request after a step. The pieces of all its events, joined, are its first sequence.
///
/// Beams and `choices` are certain of nothing on the way, so they give all of their best sequence with the last event.
#[derive(Debug)]
pub struct Event {
    pub(crate) id: RequestId,
    pub(crate) text: String,
    pub(crate) tokens: Vec<TokenId>,
    pub(crate) logprobs: Vec<f32>,
    pub(crate) top_logprobs: Vec<Vec<(TokenId, f32)>>,
    pub(crate) outcome: Option<Result<Answer>>,
}

impl Event {
    pub(crate) fn empty(id: RequestId) -> Self {
        Self {
            id,
            text: String::new(),
            tokens: Vec::new(),
            logprobs: Vec::new(),
            top_logprobs: Vec::new(),
            outcome: None,
        }
    }

    /// The request, as [`Engine::submit`](crate::Engine::submit) named it.
    pub fn id(&self) -> RequestId {
        self.id
    }

    /// The new text. It lags behind the tokens while a character or a possible stop string is unfinished.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The new tokens.
    pub fn tokens(&self) -> &[TokenId] {
        &self.tokens
    }

    /// Their log-probabilities.
    pub fn logprobs(&self) -> &[f32] {
        &self.logprobs
    }

    /// With `top_logprobs`, the likeliest tokens at each of their places, best first.
    pub fn top_logprobs(&self) -> &[Vec<(TokenId, f32)>] {
        &self.top_logprobs
    }

    /// The whole answer, in the last event of a request that did not fail.
    pub fn answer(&self) -> Option<&Answer> {
        self.outcome.as_ref()?.as_ref().ok()
    }

    /// The error, in the last event of a request that failed.
    pub fn error(&self) -> Option<&Error> {
        self.outcome.as_ref()?.as_ref().err()
    }

    /// The answer or the error, if this is the request's last event.
    pub fn into_outcome(self) -> Option<Result<Answer>> {
        self.outcome
    }

    /// The event, unless it reports a failure.
    pub(crate) fn checked(self) -> Result<Self> {
        match self.outcome {
            Some(Err(error)) => Err(error),
            _ => Ok(self),
        }
    }
}
