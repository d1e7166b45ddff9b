use decode_core::{FinishReason, TokenId};

use crate::{Answer, Error, Part, Result};

/// Names a request within its engine. Later requests have larger ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub(crate) u64);

/// What is new in one sequence. All its deltas, joined, are that sequence of the answer.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Delta {
    /// The sequence's place in [`Answer::sequences`].
    pub index: usize,
    /// The new text, as the model wrote it. It lags behind the tokens while a character or a possible stop string is
    /// unfinished.
    pub text: String,
    /// In a chat, what is new in the sequence's [message](Answer::messages): reasoning, content and calls.
    pub parts: Vec<Part>,
    /// The new tokens.
    pub tokens: Vec<TokenId>,
    /// Their log-probabilities.
    pub logprobs: Vec<f32>,
    /// With `top_logprobs`, the likeliest tokens at each of their places, best first.
    pub top_logprobs: Vec<Vec<(TokenId, f32)>>,
    /// Why the sequence has ended, in its last delta.
    pub finish_reason: Option<FinishReason>,
}

impl Delta {
    fn append(&mut self, later: Self) {
        self.text += &later.text;
        later.parts.into_iter().for_each(|part| part.join_to(&mut self.parts));
        self.tokens.extend(later.tokens);
        self.logprobs.extend(later.logprobs);
        self.top_logprobs.extend(later.top_logprobs);
        self.finish_reason = self.finish_reason.or(later.finish_reason);
    }
}

/// What is new in one request since its last event.
///
/// Beams and `choices` are certain of nothing on the way, so they give all their sequences with the last event.
#[derive(Debug)]
pub struct Event {
    pub(crate) id: RequestId,
    /// By rising index.
    pub(crate) deltas: Vec<Delta>,
    pub(crate) outcome: Option<Result<Answer>>,
}

impl Event {
    pub(crate) fn empty(id: RequestId) -> Self {
        Self { id, deltas: Vec::new(), outcome: None }
    }

    pub(crate) fn failure(id: RequestId, error: Error) -> Self {
        Self { outcome: Some(Err(error)), ..Self::empty(id) }
    }

    /// The request, as [`Engine::submit`](crate::Engine::submit) named it.
    pub fn id(&self) -> RequestId {
        self.id
    }

    /// A delta for each sequence that has moved on, by rising index.
    pub fn deltas(&self) -> &[Delta] {
        &self.deltas
    }

    /// The first sequence's new [text](Delta::text).
    pub fn text(&self) -> &str {
        self.first().map_or("", |delta| &delta.text)
    }

    /// The first sequence's new tokens.
    pub fn tokens(&self) -> &[TokenId] {
        self.first().map_or(&[], |delta| &delta.tokens)
    }

    /// Their log-probabilities.
    pub fn logprobs(&self) -> &[f32] {
        self.first().map_or(&[], |delta| &delta.logprobs)
    }

    /// With `top_logprobs`, the likeliest tokens at each of their places, best first.
    pub fn top_logprobs(&self) -> &[Vec<(TokenId, f32)>] {
        self.first().map_or(&[], |delta| &delta.top_logprobs)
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

    fn first(&self) -> Option<&Delta> {
        self.deltas.first().filter(|delta| delta.index == 0)
    }

    /// Joins a later event of the same request to this one.
    pub(crate) fn append(&mut self, later: Self) {
        for delta in later.deltas {
            match self.deltas.binary_search_by_key(&delta.index, |delta| delta.index) {
                Ok(place) => self.deltas[place].append(delta),
                Err(place) => self.deltas.insert(place, delta),
            }
        }
        self.outcome = later.outcome;
    }

    /// The event, unless it reports a failure.
    pub(crate) fn checked(self) -> Result<Self> {
        match self.outcome {
            Some(Err(error)) => Err(error),
            _ => Ok(self),
        }
    }
}

/// The answer at the end of a request's events. That is an error if the last event has been taken.
pub(crate) fn answer_of(events: impl Iterator<Item = Result<Event>>) -> Result<Answer> {
    for event in events {
        if let Some(outcome) = event?.into_outcome() {
            return outcome;
        }
    }
    Err(decode_core::Error::Finished.into())
}
