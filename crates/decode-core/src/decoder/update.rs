//! What a request has to show after a step.

use super::RequestId;
use crate::{Output, Result, Sequence, TokenId};

/// What is new in one request. The pieces of all its updates, joined, are its first sequence.
///
/// A strategy that commits nothing on the way, such as beam search, gives all of that sequence with its last update.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Update {
    /// The request.
    pub id: RequestId,
    /// The new text. It lags behind the tokens while a character or a possible stop string is unfinished.
    pub text: String,
    /// The new tokens.
    pub tokens: Vec<TokenId>,
    /// Their log-probabilities.
    pub logprobs: Vec<f32>,
    /// The likeliest tokens at each of their places, if those were asked for.
    pub top_logprobs: Vec<Vec<(TokenId, f32)>>,
    /// The whole answer or the error, in the request's last update.
    pub outcome: Option<Result<Output>>,
}

/// How much of a sequence has been given out.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sent {
    bytes: usize,
    tokens: usize,
}

impl Sent {
    pub(super) fn is_behind(&self, sequence: &Sequence) -> bool {
        self.bytes < sequence.text.len() || self.tokens < sequence.tokens.len()
    }

    /// Gives out the rest of `sequence`.
    pub(super) fn catch_up(&mut self, id: RequestId, sequence: &Sequence) -> Update {
        let update = Update {
            id,
            text: sequence.text.get(self.bytes..).unwrap_or_default().to_owned(),
            tokens: sequence.tokens.get(self.tokens..).unwrap_or_default().to_vec(),
            logprobs: sequence.logprobs.get(self.tokens..).unwrap_or_default().to_vec(),
            top_logprobs: sequence.top_logprobs.get(self.tokens..).unwrap_or_default().to_vec(),
            outcome: None,
        };
        self.bytes += update.text.len();
        self.tokens += update.tokens.len();
        update
    }

    /// Gives out the rest of a request that has ended.
    pub(super) fn close(mut self, id: RequestId, outcome: Result<Output>) -> Update {
        let first = outcome.as_ref().ok().and_then(|output| output.sequences.first());
        let update = self.catch_up(id, first.unwrap_or(&Sequence::default()));
        Update { outcome: Some(outcome), ..update }
    }
}
