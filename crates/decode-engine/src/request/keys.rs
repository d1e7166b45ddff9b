//! The keys of a request and their types. `docs/requests.md` says what each means.

use decode_core::TokenId;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::json;

/// Declares [`Keys`], with an `Option` for each key and the methods that reach them by name.
macro_rules! keys {
    ($($name:ident: $kind:ty,)*) => {
        #[derive(Clone, Debug, Default)]
        pub(crate) struct Keys {
            $(pub(crate) $name: Option<$kind>,)*
        }

        impl Keys {
            pub(crate) const NAMES: &[&str] = &[$(stringify!($name)),*];

            /// Gives a key its value, or unsets it if that is null.
            pub(crate) fn set(&mut self, name: &str, value: Value) -> crate::Result<()> {
                match name {
                    $(stringify!($name) => self.$name = json::typed_key(name, value)?,)*
                    _ => return Err(json::unknown_key(name, Self::NAMES.iter().copied())),
                }
                Ok(())
            }

            pub(crate) fn is_set(&self, name: &str) -> bool {
                match name {
                    $(stringify!($name) => self.$name.is_some(),)*
                    _ => false,
                }
            }

            /// Unsets the keys for whose names `keep` does not hold.
            pub(crate) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
                $(if !keep(stringify!($name)) {
                    self.$name = None;
                })*
            }

            /// Takes from `defaults` each key that is not set here, and for whose name `applies` holds.
            pub(crate) fn fill_from(&mut self, defaults: &Self, applies: impl Fn(&str) -> bool) {
                $(if self.$name.is_none() && applies(stringify!($name)) {
                    self.$name.clone_from(&defaults.$name);
                })*
            }
        }
    };
}

keys! {
    id: Value,
    category: Value,

    prompt: String,
    prompt_ids: Ids,
    messages: Vec<Value>,
    chat: bool,
    system: String,
    tools: Vec<Map<String, Value>>,
    chat_template_kwargs: Map<String, Value>,
    continue_final_message: bool,
    split_special_tokens: bool,
    token_healing: bool,
    scope: String,

    max_new_tokens: usize,
    min_new_tokens: usize,
    eos_token_id: Ids,
    stop: Strings,
    max_time: f64,

    generation_config: Value,
    do_sample: bool,
    seed: u64,
    temperature: f64,
    top_k: i64,
    top_p: f64,
    min_p: f64,
    typical_p: f64,
    top_h: f64,
    sampler_order: String,
    chain: Vec<Value>,

    repetition_penalty: f64,
    presence_penalty: f64,
    frequency_penalty: f64,
    logit_bias: Map<String, Value>,
    no_repeat_ngram_size: usize,
    bad_words_ids: Vec<Vec<TokenId>>,

    num_beams: usize,
    num_return_sequences: usize,
    length_penalty: f64,
    early_stopping: Value,
    num_beam_groups: usize,
    diversity_penalty: f64,
    force_words_ids: Vec<Phrase>,
    force_words: Vec<Strings>,

    json_schema: Value,
    regex: String,
    lark: String,
    choices: Vec<String>,
    grammar_after: String,
    lenient_schema: bool,

    top_logprobs: usize,
    logprobs_mode: LogprobsMode,
    prompt_logprobs: bool,
    skip_special_tokens: bool,

    draft: DraftKind,
    draft_size: Value,
    draft_branching: usize,
    verify: VerifyRule,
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
    pub(crate) fn sets_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.is_set(name))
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
#[derive(Clone, Debug, Deserialize)]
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

#[derive(Clone, Debug, Deserialize)]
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

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a list of token ids, or a list of such lists as alternatives")]
pub(crate) enum Phrase {
    One(Vec<TokenId>),
    Any(Vec<Vec<TokenId>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogprobsMode {
    Raw,
    Processed,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DraftKind {
    Recycle,
    Ngram,
    Model,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum VerifyRule {
    Match,
    Rejection,
}
