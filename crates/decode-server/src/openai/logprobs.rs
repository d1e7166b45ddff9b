//! Log-probabilities, which OpenAI's APIs give by a token's text.

use std::borrow::Cow;

use decode_engine::{Delta, Encoder, Key, Sequence, TokenId};

use crate::fault::{Fault, Result};
use crate::request::Body;

/// As in OpenAI's API.
const MAX_TOP: usize = 20;
/// What OpenAI writes for a token that cannot be picked, as JSON has no infinity.
const IMPOSSIBLE: f32 = -9999.0;

/// A run of tokens with their log-probabilities.
#[derive(Clone, Copy)]
pub(super) struct Scored<'a> {
    pub(super) tokens: &'a [TokenId],
    pub(super) logprobs: &'a [f32],
    /// Empty if none were asked for.
    pub(super) top: &'a [Vec<(TokenId, f32)>],
}

impl<'a> Scored<'a> {
    /// Each token, its log-probability, and the likeliest tokens at its place.
    pub(super) fn places(self) -> impl Iterator<Item = ((TokenId, f32), impl Iterator<Item = (TokenId, f32)>)> {
        let finite = |(token, logprob): (TokenId, f32)| (token, logprob.max(IMPOSSIBLE));
        let picks = self.tokens.iter().copied().zip(self.logprobs.iter().copied()).map(finite);
        picks.enumerate().map(move |(at, pick)| (pick, self.top.get(at).into_iter().flatten().copied().map(finite)))
    }
}

impl<'a> From<&'a Delta> for Scored<'a> {
    fn from(delta: &'a Delta) -> Self {
        Self { tokens: &delta.tokens, logprobs: &delta.logprobs, top: &delta.top_logprobs }
    }
}

impl<'a> From<&'a Sequence> for Scored<'a> {
    fn from(sequence: &'a Sequence) -> Self {
        Self { tokens: &sequence.tokens, logprobs: &sequence.logprobs, top: &sequence.top_logprobs }
    }
}

/// Reads how many of the likeliest tokens `field` asks for.
pub(super) fn read_top(body: &mut Body, field: &'static str) -> Result<Option<usize>> {
    let Some(count) = body.fields.take::<usize>(field)? else { return Ok(None) };
    if count > MAX_TOP {
        return Err(Fault::invalid(field, format!("it is {count}, and the most is {MAX_TOP}")));
    }
    body.set(field, Key::TopLogprobs, count)?;
    Ok(Some(count))
}

/// A token's text. One that holds part of a character is written as `bytes:\xe2\x80`.
pub(super) fn spelled(tokenizer: &dyn Encoder, token: TokenId) -> Cow<'_, str> {
    let bytes = tokenizer.bytes(token);
    let escaped = |_| format!("bytes:{}", bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>()).into();
    str::from_utf8(bytes).map_or_else(escaped, Cow::from)
}
