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
}

/// One generated continuation of a prompt.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Sequence {
    /// The generated tokens, with the end token if there was one.
    pub tokens: Vec<TokenId>,
    /// Their text, without special tokens or a stop string. Empty unless the stopper has a vocabulary.
    pub text: String,
    /// The model's own log-probability of each token, before any processor or sampler stage.
    pub logprobs: Vec<f32>,
    /// The sum of `logprobs`, or in beam search the score that ranked the sequence.
    pub score: f32,
    /// Why it ended, or `None` while it grows.
    pub finish_reason: Option<FinishReason>,
    /// True if it was cut off before it met its constraints.
    pub constraint_unmet: bool,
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
}
