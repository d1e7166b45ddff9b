use decode_core::{FinishReason, Sequence, Stats, TokenId};
use serde_json::{Map, Value, json};

use crate::json::number;

/// All that a request produced.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Answer {
    /// The results: best first for beams and `choices`, and by rising seed for samples.
    pub sequences: Vec<Sequence>,
    /// Whether they are ranked by their scores, as those of beams and `choices` are.
    pub is_ranked: bool,
    /// What they cost.
    pub stats: Stats,
    /// With `prompt_logprobs`, the log-probability of each prompt token after the first.
    pub prompt_logprobs: Option<Vec<f32>>,
    /// With `token_healing`, the prompt's last token as the model saw it.
    pub healed_token: Option<TokenId>,
    /// With `lenient_schema`, the keywords of the schema that were not enforced.
    pub ignored_keywords: Option<Vec<String>>,
    pub(crate) label: Map<String, Value>,
    pub(crate) has_top_logprobs: bool,
}

impl Answer {
    /// The text of the first sequence.
    pub fn text(&self) -> &str {
        self.sequences.first().map_or("", |sequence| &sequence.text)
    }

    /// The answer as `decode generate --json` prints it.
    pub fn to_json(&self) -> Value {
        let mut fields = Value::Object(self.label.clone());
        fields["sequences"] = self.sequences.iter().map(|sequence| self.sequence_json(sequence)).collect();
        fields["stats"] = stats_json(&self.stats);
        if let Some(logprobs) = &self.prompt_logprobs {
            fields["prompt_logprobs"] = numbers(logprobs);
        }
        if let Some(token) = self.healed_token {
            fields["healed_token"] = token.into();
        }
        if let Some(keywords) = &self.ignored_keywords {
            fields["ignored_keywords"] = json!(keywords);
        }
        fields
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

    fn sequence_json(&self, sequence: &Sequence) -> Value {
        let mut fields = json!({
            "token_ids": sequence.tokens,
            "text": sequence.text,
            "score": number(sequence.score),
            "token_logprobs": numbers(&sequence.logprobs),
            "finish_reason": Self::finish_reason(sequence),
        });
        if sequence.constraint_unmet {
            fields["constraint_unmet"] = true.into();
        }
        if let Some(stop) = &sequence.stop_string {
            fields["stop_string"] = stop.as_str().into();
        }
        if self.has_top_logprobs {
            let pairs =
                |top: &Vec<_>| top.iter().map(|&(token, logprob)| json!([token, number(logprob)])).collect::<Value>();
            fields["top_logprobs"] = sequence.top_logprobs.iter().map(pairs).collect();
        }
        fields
    }
}

fn stats_json(stats: &Stats) -> Value {
    let drafts = stats.drafts.as_ref();
    let mut fields = json!({
        "prompt_tokens": stats.prompt_tokens,
        "cached_tokens": stats.cached_tokens,
        "generated_tokens": stats.generated_tokens,
        "model_calls": stats.model_calls,
        "drafted": drafts.map_or(0, |drafts| drafts.drafted()),
        "accepted": drafts.map_or(0, |drafts| drafts.accepted()),
        "prefill_ms": stats.prefill.as_micros() as f64 / 1e3,
        "decode_ms": stats.decode.as_micros() as f64 / 1e3,
    });
    if let Some(drafts) = drafts {
        fields["accept_rates"] = drafts.accept_rates().into();
        fields["draft_rates"] = drafts.draft_rates().into();
        fields["advance_rates"] = drafts.advance_rates().into();
    }
    fields
}

fn numbers(values: &[f32]) -> Value {
    values.iter().copied().map(number).collect()
}
