//! The keys of a request and their types. `docs/requests.md` says what each means.

use std::sync::LazyLock;

use decode_core::TokenId;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::json;

#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Keys {
    pub(crate) id: Option<Value>,
    pub(crate) category: Option<Value>,

    pub(crate) prompt: Option<String>,
    pub(crate) prompt_ids: Option<Ids>,
    pub(crate) messages: Option<Vec<Value>>,
    pub(crate) chat: Option<bool>,
    pub(crate) system: Option<String>,
    pub(crate) tools: Option<Vec<Map<String, Value>>>,
    pub(crate) chat_template_kwargs: Option<Map<String, Value>>,
    pub(crate) continue_final_message: Option<bool>,
    pub(crate) split_special_tokens: Option<bool>,
    pub(crate) token_healing: Option<bool>,
    pub(crate) scope: Option<String>,

    pub(crate) max_new_tokens: Option<usize>,
    pub(crate) min_new_tokens: Option<usize>,
    pub(crate) eos_token_id: Option<Ids>,
    pub(crate) stop: Option<Strings>,
    pub(crate) max_time: Option<f64>,

    pub(crate) generation_config: Option<Value>,
    pub(crate) do_sample: Option<bool>,
    pub(crate) seed: Option<u64>,
    pub(crate) temperature: Option<f64>,
    pub(crate) top_k: Option<i64>,
    pub(crate) top_p: Option<f64>,
    pub(crate) min_p: Option<f64>,
    pub(crate) typical_p: Option<f64>,
    pub(crate) top_h: Option<f64>,
    pub(crate) sampler_order: Option<String>,
    pub(crate) chain: Option<Vec<Value>>,

    pub(crate) repetition_penalty: Option<f64>,
    pub(crate) presence_penalty: Option<f64>,
    pub(crate) frequency_penalty: Option<f64>,
    pub(crate) logit_bias: Option<Map<String, Value>>,
    pub(crate) no_repeat_ngram_size: Option<usize>,
    pub(crate) bad_words_ids: Option<Vec<Vec<TokenId>>>,

    pub(crate) num_beams: Option<usize>,
    pub(crate) num_return_sequences: Option<usize>,
    pub(crate) length_penalty: Option<f64>,
    pub(crate) early_stopping: Option<Value>,
    pub(crate) num_beam_groups: Option<usize>,
    pub(crate) diversity_penalty: Option<f64>,
    pub(crate) force_words_ids: Option<Vec<Phrase>>,
    pub(crate) force_words: Option<Vec<Strings>>,

    pub(crate) json_schema: Option<Value>,
    pub(crate) regex: Option<String>,
    pub(crate) lark: Option<String>,
    pub(crate) choices: Option<Vec<String>>,
    pub(crate) grammar_after: Option<String>,
    pub(crate) lenient_schema: Option<bool>,

    pub(crate) top_logprobs: Option<usize>,
    pub(crate) logprobs_mode: Option<LogprobsMode>,
    pub(crate) prompt_logprobs: Option<bool>,
    pub(crate) skip_special_tokens: Option<bool>,

    pub(crate) draft: Option<DraftKind>,
    pub(crate) draft_size: Option<Value>,
    pub(crate) draft_branching: Option<usize>,
    pub(crate) verify: Option<VerifyRule>,
}

/// The keys that choose among the tokens that are left, when sampling.
pub(crate) const SAMPLING: [&str; 6] = ["temperature", "top_k", "top_p", "min_p", "typical_p", "top_h"];
pub(crate) const PROCESSORS: [&str; 7] = [
    "repetition_penalty",
    "presence_penalty",
    "frequency_penalty",
    "logit_bias",
    "no_repeat_ngram_size",
    "bad_words_ids",
    "min_new_tokens",
];
/// The keys that mean something only to a beam search.
pub(crate) const BEAMS: [&str; 4] = ["length_penalty", "early_stopping", "num_beam_groups", "diversity_penalty"];

impl Keys {
    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        static FIELDS: LazyLock<Map<String, Value>> = LazyLock::new(|| json::fields(&Keys::default()));
        FIELDS.keys().map(String::as_str)
    }

    pub(crate) fn forces_words(&self) -> bool {
        self.force_words.as_ref().is_some_and(|list| !list.is_empty())
            || self.force_words_ids.as_ref().is_some_and(|list| !list.is_empty())
    }

    pub(crate) fn wants_beams(&self) -> bool {
        self.forces_words() || self.num_beams.is_some_and(|beams| beams != 1)
    }
}

/// A list of token ids, or a single one.
#[derive(Debug, Deserialize, Serialize)]
#[serde(try_from = "Value")]
pub(crate) struct Ids(pub(crate) Vec<TokenId>);

impl TryFrom<Value> for Ids {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let id = |value: &Value| {
            let id = value.as_u64().and_then(|id| TokenId::try_from(id).ok());
            id.ok_or_else(|| format!("{value} is not a token id; expected a list of whole numbers from 0"))
        };
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        items.iter().map(id).collect::<Result<_, _>>().map(Self)
    }
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub(crate) enum Strings {
    One(String),
    Many(Vec<String>),
}

impl Strings {
    pub(crate) fn into_vec(self) -> Vec<String> {
        match self {
            Self::One(string) => vec![string],
            Self::Many(strings) => strings,
        }
    }
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a list of token ids, or a list of such lists as alternatives")]
pub(crate) enum Phrase {
    One(Vec<TokenId>),
    Any(Vec<Vec<TokenId>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogprobsMode {
    Raw,
    Processed,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DraftKind {
    Recycle,
    Ngram,
    Model,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum VerifyRule {
    Match,
    Rejection,
}
