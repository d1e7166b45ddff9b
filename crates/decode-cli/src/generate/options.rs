//! The options that are both flags and request keys.

use anyhow::Result;
use decode_core::TokenId;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::values::{self, DraftKind, Ids, List, Phrase, Strings, Turn, VerifyRule};
use crate::keys::{self, finite};

#[derive(Clone, Debug, Default, clap::Args, Deserialize, Serialize)]
#[command(allow_negative_numbers = true)]
pub(super) struct Options {
    /// The text to answer or continue
    #[arg(long, value_name = "TEXT", help_heading = "Prompt", allow_hyphen_values = true)]
    pub(super) prompt: Option<String>,
    /// The prompt as token ids, such as 1,504,2
    #[arg(long, value_name = "IDS", help_heading = "Prompt")]
    pub(super) prompt_ids: Option<Ids>,
    /// A chat, as a JSON list of {"role", "content"}
    #[arg(long, value_name = "JSON", help_heading = "Prompt")]
    pub(super) messages: Option<List<Turn>>,
    /// Put the text in the chat template [default: if the model has one]
    #[arg(long, value_name = "BOOL", help_heading = "Prompt")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) chat: Option<bool>,

    /// The most tokens to generate [default: 512]
    #[arg(short = 'n', long, value_name = "N", help_heading = "Stopping")]
    pub(super) max_new_tokens: Option<usize>,
    /// Ban end tokens until this many are generated
    #[arg(long, value_name = "N", help_heading = "Stopping")]
    pub(super) min_new_tokens: Option<usize>,
    /// End tokens, such as 2,9, or [] for none [default: the model's]
    #[arg(long, value_name = "IDS", help_heading = "Stopping")]
    pub(super) eos_token_id: Option<Ids>,
    /// End the text before this string; repeat for more
    #[arg(long, value_name = "TEXT", help_heading = "Stopping", allow_hyphen_values = true)]
    #[serde(deserialize_with = "values::strings")]
    pub(super) stop: Vec<String>,
    /// Stop after this long, with what there is so far
    #[arg(long, value_name = "SECONDS", help_heading = "Stopping", value_parser = finite)]
    pub(super) max_time: Option<f64>,

    /// Sample even if no sampling stage is set
    #[arg(long, value_name = "BOOL", help_heading = "Sampling")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) do_sample: Option<bool>,
    /// Fix the random draws [default: random]
    #[arg(long, value_name = "N", help_heading = "Sampling")]
    pub(super) seed: Option<u64>,
    /// Divide the logits by this
    #[arg(long, visible_alias = "temp", value_name = "T", help_heading = "Sampling", value_parser = finite)]
    pub(super) temperature: Option<f64>,
    /// Keep the K likeliest tokens
    #[arg(long, value_name = "K", help_heading = "Sampling")]
    pub(super) top_k: Option<i64>,
    /// Keep the likeliest tokens that together reach this probability
    #[arg(long, value_name = "P", help_heading = "Sampling", value_parser = finite)]
    pub(super) top_p: Option<f64>,
    /// Keep tokens with at least this share of the likeliest one's probability
    #[arg(long, value_name = "P", help_heading = "Sampling", value_parser = finite)]
    pub(super) min_p: Option<f64>,
    /// Keep the most typical tokens that together pass this probability
    #[arg(long, value_name = "P", help_heading = "Sampling", value_parser = finite)]
    pub(super) typical_p: Option<f64>,
    /// Whose order the stages run in [default: transformers]
    #[arg(long, value_name = "LIBRARY", help_heading = "Sampling", value_parser = ["transformers", "llama.cpp"])]
    pub(super) sampler_order: Option<String>,
    /// Any stages in any order, as a JSON list such as [{"type": "top_k", "k": 40}]
    #[arg(long, value_name = "JSON", help_heading = "Sampling")]
    pub(super) chain: Option<List<Value>>,

    /// Penalise every token that is already in the sequence
    #[arg(long, value_name = "R", help_heading = "Processors", value_parser = finite)]
    pub(super) repetition_penalty: Option<f64>,
    /// Ban repeating any run of N tokens
    #[arg(long, value_name = "N", help_heading = "Processors")]
    pub(super) no_repeat_ngram_size: Option<usize>,
    /// Ban these runs of token ids, as a JSON list of lists
    #[arg(long, value_name = "JSON", help_heading = "Processors")]
    pub(super) bad_words_ids: Option<List<Vec<TokenId>>>,

    /// Search with this many beams
    #[arg(long, value_name = "N", help_heading = "Beams")]
    pub(super) num_beams: Option<usize>,
    /// Return this many results [default: 1]
    #[arg(long, value_name = "N", help_heading = "Beams")]
    pub(super) num_return_sequences: Option<usize>,
    /// Rank by log-probability / length^X [default: 1]
    #[arg(long, value_name = "X", help_heading = "Beams", value_parser = finite)]
    pub(super) length_penalty: Option<f64>,
    /// true, false or never [default: false]
    #[arg(long, value_name = "WHEN", help_heading = "Beams", value_parser = values::word)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) early_stopping: Option<Value>,
    /// Split the beams into groups that are pushed apart
    #[arg(long, value_name = "N", help_heading = "Beams")]
    pub(super) num_beam_groups: Option<usize>,
    /// What a group pays for a token that an earlier group took
    #[arg(long, value_name = "X", help_heading = "Beams", value_parser = finite)]
    pub(super) diversity_penalty: Option<f64>,
    /// Require these runs of token ids, as a JSON list; a nested list gives alternatives
    #[arg(long, value_name = "JSON", help_heading = "Beams")]
    pub(super) force_words_ids: Option<List<Phrase>>,
    /// Require this phrase, or a JSON list of them; a nested list gives alternatives
    #[arg(long, value_name = "TEXT", help_heading = "Beams", value_parser = values::force_word)]
    #[serde(serialize_with = "flatten_words", deserialize_with = "one_list")]
    pub(super) force_words: Vec<List<Strings>>,

    /// Generate JSON that fits this schema, given inline or as a file
    #[arg(long, value_name = "JSON|FILE", help_heading = "Grammar", value_parser = values::schema_or_file)]
    pub(super) json_schema: Option<Value>,
    /// Generate text that matches this regular expression
    #[arg(long, value_name = "PATTERN", help_heading = "Grammar", allow_hyphen_values = true)]
    pub(super) regex: Option<String>,
    /// Generate text in this Lark grammar, given inline or as a file
    #[arg(long, value_name = "GRAMMAR|FILE", help_heading = "Grammar", value_parser = values::lark_or_file)]
    pub(super) lark: Option<String>,

    /// Where guesses come from [default: ngram, without beams]
    #[arg(long, value_enum, help_heading = "Speculation")]
    pub(super) draft: Option<DraftKind>,
    /// Guesses per step, up to 256 [default: adaptive]
    #[arg(long, value_name = "N", help_heading = "Speculation", value_parser = values::word)]
    pub(super) draft_size: Option<Value>,
    /// The most guesses below one node; 1 gives chains [default: no limit]
    #[arg(long, value_name = "N", help_heading = "Speculation")]
    pub(super) draft_branching: Option<usize>,
    /// How guesses are checked [default: match]
    #[arg(long, value_enum, help_heading = "Speculation")]
    pub(super) verify: Option<VerifyRule>,
}

impl Options {
    pub(super) fn forces_words(&self) -> bool {
        self.force_words.iter().any(|list| !list.0.is_empty())
            || self.force_words_ids.as_ref().is_some_and(|list| !list.0.is_empty())
    }

    /// These flags under a request's keys. A key also wins over the flags that it would contradict.
    pub(super) fn under(&self, keys: Map<String, Value>) -> Result<Self> {
        let sets = |names: &[&str]| names.iter().any(|&name| keys.get(name).is_some_and(|value| !value.is_null()));
        let mut flags = self.clone();
        if sets(&["prompt", "prompt_ids", "messages"]) {
            (flags.prompt, flags.prompt_ids, flags.messages) = (None, None, None);
        }
        if sets(&["prompt_ids", "messages"]) {
            flags.chat = None;
        }
        if sets(&["json_schema", "regex", "lark"]) {
            (flags.json_schema, flags.regex, flags.lark) = (None, None, None);
        }
        if keys.get("draft").is_some_and(|draft| draft == "none") {
            (flags.draft_size, flags.draft_branching, flags.verify) = (None, None, None);
        }
        keys::merge(&flags, keys)
    }
}

fn flatten_words<S: serde::Serializer>(lists: &[List<Strings>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(lists.iter().flat_map(|list| &list.0))
}

fn one_list<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<List<Strings>>, D::Error> {
    Ok(vec![List::deserialize(deserializer)?])
}
