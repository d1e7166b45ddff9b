use std::time::Duration;

use decode_core::{FinishReason, Sequence, Stats, TokenId};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use crate::Reply;
use crate::json::widened;

/// All that a request produced. It serialises as `decode generate --json` prints it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Answer {
    /// The results: best first for beams and `choices`, and by rising seed for samples.
    pub sequences: Vec<Sequence>,
    /// In a chat, each sequence as a message. Otherwise it is empty.
    pub messages: Vec<Reply>,
    /// Whether they are ranked by their scores, as those of beams and `choices` are.
    pub is_ranked: bool,
    /// With `choices`, each sequence's share among them all.
    pub probabilities: Option<Vec<f32>>,
    /// What they cost.
    pub stats: Stats,
    /// How many messages `truncate` dropped. In JSON this is one of the `stats`.
    pub dropped_messages: usize,
    /// With `prompt_logprobs`, the log-probability of each prompt token after the first.
    pub prompt_logprobs: Option<Vec<f32>>,
    /// With `top_logprobs` too, the likeliest tokens at each of those places, best first.
    pub prompt_top_logprobs: Vec<Vec<(TokenId, f32)>>,
    /// With `token_healing`, the prompt's last token as the model saw it.
    pub healed_token: Option<TokenId>,
    /// The keywords that were not enforced, of the tools' schemas or of one with `lenient_schema`.
    pub ignored_keywords: Option<Vec<String>>,
    pub(crate) label: Map<String, Value>,
    pub(crate) has_top_logprobs: bool,
}

impl Answer {
    /// The text of the first sequence.
    pub fn text(&self) -> &str {
        self.sequences.first().map_or("", |sequence| &sequence.text)
    }

    /// In a chat, the first sequence's message.
    pub fn message(&self) -> Option<&Reply> {
        self.messages.first()
    }

    /// The answer as a JSON value. That takes some thirty times the answer's memory, so serialise a large one instead.
    pub fn to_json(&self) -> Value {
        serde_json::to_value(self).expect("every key of an answer is a string")
    }

    /// The answer without its `id` and `category`, to be serialised.
    pub fn results(&self) -> impl Serialize + '_ {
        Results {
            sequences: Each(|| (0..self.sequences.len()).map(|index| self.sequence_json(index))),
            stats: StatsJson::new(self),
            prompt_logprobs: self.prompt_logprobs.as_deref().map(Numbers),
            prompt_top_logprobs: (self.has_top_logprobs && self.prompt_logprobs.is_some())
                .then_some(TopLogprobs(&self.prompt_top_logprobs)),
            healed_token: self.healed_token,
            ignored_keywords: self.ignored_keywords.as_deref(),
        }
    }

    /// What the JSON calls the reason why `sequence` ended: `eos`, `stop`, `length`, `time` or `cancelled`.
    pub fn finish_reason(sequence: &Sequence) -> &'static str {
        match sequence.finish_reason {
            Some(FinishReason::EndToken) => "eos",
            Some(FinishReason::Length) => "length",
            Some(FinishReason::Time) => "time",
            Some(FinishReason::Cancelled) => "cancelled",
            _ => "stop",
        }
    }

    fn sequence_json(&self, index: usize) -> SequenceJson<'_> {
        let sequence = &self.sequences[index];
        SequenceJson {
            token_ids: &sequence.tokens,
            text: &sequence.text,
            message: self.messages.get(index).map(Reply::to_json),
            score: widened(sequence.score),
            probability: self.probabilities.as_ref().and_then(|shares| shares.get(index)).copied().map(widened),
            token_logprobs: Numbers(&sequence.logprobs),
            finish_reason: Self::finish_reason(sequence),
            constraint_unmet: sequence.constraint_unmet,
            unfinished_call: self.messages.get(index).is_some_and(|message| message.has_unfinished_call),
            stop_string: sequence.stop_string.as_deref(),
            top_logprobs: self.has_top_logprobs.then_some(TopLogprobs(&sequence.top_logprobs)),
        }
    }
}

impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Labelled<'a, R> {
            #[serde(flatten)]
            label: &'a Map<String, Value>,
            #[serde(flatten)]
            results: R,
        }
        Labelled { label: &self.label, results: self.results() }.serialize(serializer)
    }
}

#[derive(Serialize)]
struct Results<'a, S> {
    sequences: S,
    stats: StatsJson,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_logprobs: Option<Numbers<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_top_logprobs: Option<TopLogprobs<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    healed_token: Option<TokenId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ignored_keywords: Option<&'a [String]>,
}

#[derive(Serialize)]
struct SequenceJson<'a> {
    token_ids: &'a [TokenId],
    text: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Value>,
    score: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    probability: Option<f64>,
    token_logprobs: Numbers<'a>,
    finish_reason: &'static str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    constraint_unmet: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unfinished_call: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stop_string: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    top_logprobs: Option<TopLogprobs<'a>>,
}

#[derive(Serialize)]
struct StatsJson {
    prompt_tokens: usize,
    cached_tokens: usize,
    dropped_messages: usize,
    generated_tokens: usize,
    model_calls: usize,
    drafted: usize,
    accepted: usize,
    prefill_ms: f64,
    decode_ms: f64,
    #[serde(flatten)]
    rates: Option<Rates>,
}

#[derive(Serialize)]
struct Rates {
    steps: usize,
    draft_ms: f64,
    accept_rates: Vec<f64>,
    draft_rates: Vec<f64>,
    advance_rates: Vec<f64>,
}

impl StatsJson {
    fn new(answer: &Answer) -> Self {
        let (stats, drafts) = (&answer.stats, answer.stats.drafts.as_ref());
        Self {
            prompt_tokens: stats.prompt_tokens,
            cached_tokens: stats.cached_tokens,
            dropped_messages: answer.dropped_messages,
            generated_tokens: stats.generated_tokens,
            model_calls: stats.model_calls,
            drafted: drafts.map_or(0, |drafts| drafts.drafted()),
            accepted: drafts.map_or(0, |drafts| drafts.accepted()),
            prefill_ms: milliseconds(stats.prefill),
            decode_ms: milliseconds(stats.decode),
            rates: drafts.map(|drafts| Rates {
                steps: drafts.steps(),
                draft_ms: milliseconds(stats.drafting),
                accept_rates: drafts.accept_rates(),
                draft_rates: drafts.draft_rates(),
                advance_rates: drafts.advance_rates(),
            }),
        }
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

/// A list whose items are made as they are written.
struct Each<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Each<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((self.0)())
    }
}

struct Numbers<'a>(&'a [f32]);

impl Serialize for Numbers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().copied().map(widened))
    }
}

struct TopLogprobs<'a>(&'a [Vec<(TokenId, f32)>]);

impl Serialize for TopLogprobs<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let pair = |&(token, logprob): &(TokenId, f32)| (token, widened(logprob));
        serializer.collect_seq(self.0.iter().map(|pairs| Each(move || pairs.iter().map(pair))))
    }
}
