use std::time::Duration;

use crate::{DraftStats, TokenId};

/// Why a sequence ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FinishReason {
    /// Its last token is an end token.
    EndToken,
    /// Its last token completed a stop string.
    StopString,
    /// Its constraint is met and allows nothing more, and there is no end token to close it with.
    Complete,
    /// It reached the limit on new tokens, or the model's context.
    Length,
    /// It reached the time limit.
    Time,
    /// The caller ended it.
    Cancelled,
}

/// One generated continuation of a prompt.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Sequence {
    /// The generated tokens, with the end token if there was one.
    pub tokens: Vec<TokenId>,
    /// Their text, without a stop string, and by default without special tokens. Empty unless the stopper has a vocabulary.
    pub text: String,
    /// The log-probability of each token. By default it is the model's own, before any processor or sampler stage.
    pub logprobs: Vec<f32>,
    /// The sum of `logprobs`, or in beam search the score that ranked the sequence.
    pub score: f32,
    /// Why it ended, or `None` while it grows.
    pub finish_reason: Option<FinishReason>,
    /// True if its text does not meet its constraints, because it was cut off.
    pub constraint_unmet: bool,
    /// For each token, the likeliest tokens at its place and their log-probabilities, best first. Empty unless
    /// [`Logprobs::top`](crate::Logprobs::top) asks for some.
    pub top_logprobs: Vec<Vec<(TokenId, f32)>>,
    /// The stop string that ended it, if one did.
    pub stop_string: Option<String>,
}

/// What a request cost.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// The prompt's length.
    pub prompt_tokens: usize,
    /// Prompt tokens that an earlier request had already evaluated.
    pub cached_tokens: usize,
    /// The length of the longest sequence.
    pub generated_tokens: usize,
    /// Calls to the model that the request took part in.
    pub model_calls: usize,
    /// The time up to the first logits.
    pub prefill: Duration,
    /// All the time after that, drafting included.
    pub decode: Duration,
    /// The part of that in which guesses were made.
    pub drafting: Duration,
    /// How drafts fared, if the strategy speculates.
    pub drafts: Option<DraftStats>,
}

/// The answer to a request.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Output {
    /// The results, best first.
    pub sequences: Vec<Sequence>,
    /// What they cost.
    pub stats: Stats,
    /// The log-probability of each prompt token after the first, if the [`Prompt`](crate::Prompt) asks for them.
    pub prompt_logprobs: Vec<f32>,
    /// The likeliest tokens at each of those places and their log-probabilities, best first, if it asks for those too.
    pub prompt_top_logprobs: Vec<Vec<(TokenId, f32)>>,
    /// The prompt's last token after [`Healing`](crate::Healing).
    pub healed_token: Option<TokenId>,
}
