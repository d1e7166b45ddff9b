//! The options that are both flags and request keys.

use anyhow::Result;
use decode_engine::{Request, json};
use serde::Serialize;
use serde_json::Value;

use super::values;
use crate::flag_values::finite;
use crate::output::Usage;

#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(allow_negative_numbers = true)]
pub(super) struct RequestFlags {
    /// The text to answer or continue
    #[arg(long, value_name = "TEXT", help_heading = "Prompt", allow_hyphen_values = true)]
    pub(super) prompt: Option<String>,
    /// The prompt as token ids, such as 1,504,2
    #[arg(long, value_name = "IDS", help_heading = "Prompt", value_parser = values::ids)]
    pub(super) prompt_ids: Option<Value>,
    /// A chat, as a JSON list of messages in OpenAI's form
    #[arg(long, value_name = "JSON", help_heading = "Prompt", value_parser = values::list)]
    pub(super) messages: Option<Value>,
    /// Put the text in the chat template [default: if the model has one]
    #[arg(long, value_name = "BOOL", help_heading = "Prompt")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) chat: Option<bool>,
    /// A system turn before the prompt
    #[arg(long, value_name = "TEXT", help_heading = "Prompt", allow_hyphen_values = true)]
    system: Option<String>,
    /// Tools for the chat template, as a JSON list, given inline or as a file
    #[arg(long, value_name = "JSON|FILE", help_heading = "Prompt", value_parser = values::json_or_file)]
    tools: Option<Value>,
    /// More names for the chat template, such as {"enable_thinking": false}
    #[arg(long, value_name = "JSON", help_heading = "Prompt", value_parser = values::object)]
    chat_template_kwargs: Option<Value>,
    /// Leave the last turn open, and continue it
    #[arg(long, value_name = "BOOL", help_heading = "Prompt")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) continue_final_message: Option<bool>,
    /// Keep a special token's name in the prompt as text
    #[arg(long, value_name = "BOOL", help_heading = "Prompt")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    split_special_tokens: Option<bool>,
    /// Let the prompt's last token be replaced by one that begins with it
    #[arg(long, value_name = "BOOL", help_heading = "Prompt")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    token_healing: Option<bool>,
    /// Share cached prefixes and drafts only with requests of this name
    #[arg(long, value_name = "NAME", help_heading = "Prompt")]
    scope: Option<String>,

    /// The most tokens to generate [default: 512]
    #[arg(short = 'n', long, value_name = "N", help_heading = "Stopping")]
    max_new_tokens: Option<usize>,
    /// Ban end tokens until this many are generated
    #[arg(long, value_name = "N", help_heading = "Stopping")]
    min_new_tokens: Option<usize>,
    /// End tokens, such as 2,9, or [] for none [default: the model's]
    #[arg(long, value_name = "IDS", help_heading = "Stopping", value_parser = values::ids)]
    eos_token_id: Option<Value>,
    /// End the text before this string; repeat for more
    #[arg(long, value_name = "TEXT", help_heading = "Stopping", allow_hyphen_values = true)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stop: Vec<String>,
    /// Stop after this long, with what there is so far
    #[arg(long, value_name = "SECONDS", help_heading = "Stopping", value_parser = finite)]
    max_time: Option<f64>,

    /// Take defaults from the model's generation config, or from one given inline or as a file
    #[arg(long, value_name = "model|JSON|FILE", help_heading = "Sampling", value_parser = values::generation_config)]
    generation_config: Option<Value>,
    /// Sample even if no sampling stage is set, or sample within a beam search
    #[arg(long, value_name = "BOOL", help_heading = "Sampling")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    do_sample: Option<bool>,
    /// Fix the random draws [default: random]
    #[arg(long, value_name = "N", help_heading = "Sampling")]
    seed: Option<u64>,
    /// Divide the logits by this
    #[arg(long, visible_alias = "temp", value_name = "T", help_heading = "Sampling", value_parser = finite)]
    temperature: Option<f64>,
    /// Keep the K likeliest tokens
    #[arg(long, value_name = "K", help_heading = "Sampling")]
    top_k: Option<i64>,
    /// Keep the likeliest tokens that together reach this probability
    #[arg(long, value_name = "P", help_heading = "Sampling", value_parser = finite)]
    top_p: Option<f64>,
    /// Keep tokens with at least this share of the likeliest one's probability
    #[arg(long, value_name = "P", help_heading = "Sampling", value_parser = finite)]
    min_p: Option<f64>,
    /// Keep the most typical tokens that together pass this probability
    #[arg(long, value_name = "P", help_heading = "Sampling", value_parser = finite)]
    typical_p: Option<f64>,
    /// Keep the likeliest tokens that hold this share of the entropy
    #[arg(long, value_name = "H", help_heading = "Sampling", value_parser = finite)]
    top_h: Option<f64>,
    /// Whose order the stages run in [default: transformers]
    #[arg(long, value_name = "LIBRARY", help_heading = "Sampling", value_parser = ["transformers", "llama.cpp"])]
    sampler_order: Option<String>,
    /// Any stages in any order, as a JSON list such as [{"type": "top_k", "k": 40}]
    #[arg(long, value_name = "JSON", help_heading = "Sampling", value_parser = values::list)]
    chain: Option<Value>,

    /// Penalise every token that is already in the sequence
    #[arg(long, value_name = "R", help_heading = "Processors", value_parser = finite)]
    repetition_penalty: Option<f64>,
    /// Subtract this from the logit of every token that was generated
    #[arg(long, value_name = "X", help_heading = "Processors", value_parser = finite)]
    presence_penalty: Option<f64>,
    /// Subtract this once for each time that a token was generated
    #[arg(long, value_name = "X", help_heading = "Processors", value_parser = finite)]
    frequency_penalty: Option<f64>,
    /// Add to the logits of these tokens, as in `{"40": 5}`
    #[arg(long, value_name = "JSON", help_heading = "Processors", value_parser = values::object)]
    logit_bias: Option<Value>,
    /// Ban repeating any run of N tokens
    #[arg(long, value_name = "N", help_heading = "Processors")]
    no_repeat_ngram_size: Option<usize>,
    /// Ban these runs of token ids, as a JSON list of lists
    #[arg(long, value_name = "JSON", help_heading = "Processors", value_parser = values::list)]
    bad_words_ids: Option<Value>,

    /// Search with this many beams
    #[arg(long, value_name = "N", help_heading = "Beams")]
    num_beams: Option<usize>,
    /// Return this many beams or samples [default: 1]
    #[arg(long, value_name = "N", help_heading = "Beams")]
    num_return_sequences: Option<usize>,
    /// Rank by log-probability / length^X [default: 1]
    #[arg(long, value_name = "X", help_heading = "Beams", value_parser = finite)]
    length_penalty: Option<f64>,
    /// true, false or never [default: false]
    #[arg(long, value_name = "WHEN", help_heading = "Beams", value_parser = values::word)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    early_stopping: Option<Value>,
    /// Split the beams into groups that are pushed apart
    #[arg(long, value_name = "N", help_heading = "Beams")]
    num_beam_groups: Option<usize>,
    /// What a group pays for a token that an earlier group took
    #[arg(long, value_name = "X", help_heading = "Beams", value_parser = finite)]
    diversity_penalty: Option<f64>,
    /// Require these runs of token ids, as a JSON list; a nested list gives alternatives
    #[arg(long, value_name = "JSON", help_heading = "Beams", value_parser = values::list)]
    force_words_ids: Option<Value>,
    /// Require this phrase, or a JSON list of them; a nested list gives alternatives
    #[arg(long, value_name = "TEXT", help_heading = "Beams", value_parser = values::text_or_list)]
    #[serde(serialize_with = "joined")]
    force_words: Vec<Value>,

    /// Generate JSON that fits this schema, given inline or as a file
    #[arg(long, value_name = "JSON|FILE", help_heading = "Grammar", value_parser = values::json_or_file)]
    json_schema: Option<Value>,
    /// Generate text that matches this regular expression
    #[arg(long, value_name = "PATTERN", help_heading = "Grammar", allow_hyphen_values = true)]
    regex: Option<String>,
    /// Generate text in this Lark grammar, given inline or as a file
    #[arg(long, value_name = "GRAMMAR|FILE", help_heading = "Grammar", value_parser = values::lark_or_file)]
    lark: Option<String>,
    /// Rank this text, or a JSON list of texts; repeat for more
    #[arg(long, value_name = "TEXT", help_heading = "Grammar", value_parser = values::text_or_list)]
    #[serde(serialize_with = "joined")]
    choices: Vec<Value>,
    /// Start the grammar only after this text, such as `</think>`
    #[arg(long, value_name = "TEXT", help_heading = "Grammar", allow_hyphen_values = true)]
    grammar_after: Option<String>,
    /// Drop the keywords of the schema that cannot be enforced, and list them
    #[arg(long, value_name = "BOOL", help_heading = "Grammar")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    lenient_schema: Option<bool>,

    /// List the K likeliest tokens beside each generated one
    #[arg(long, value_name = "K", help_heading = "Output")]
    top_logprobs: Option<usize>,
    /// Report the model's own log-probabilities, or those that were drawn from [default: raw]
    #[arg(long, value_name = "MODE", help_heading = "Output", value_parser = ["raw", "processed"])]
    logprobs_mode: Option<String>,
    /// Report the log-probability of each of the prompt's tokens
    #[arg(long, value_name = "BOOL", help_heading = "Output")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    prompt_logprobs: Option<bool>,
    /// Leave special tokens out of the text [default: true]
    #[arg(long, value_name = "BOOL", help_heading = "Output")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    skip_special_tokens: Option<bool>,

    /// Where guesses come from: n-grams with the model's earlier predictions, n-grams alone, the draft model alone, or
    /// nowhere [default: recycle; none with beams]
    #[arg(long, help_heading = "Speculation", value_parser = ["recycle", "ngram", "model", "none"])]
    draft: Option<String>,
    /// Guesses per step, up to 256 [default: adaptive]
    #[arg(long, value_name = "N", help_heading = "Speculation", value_parser = values::word)]
    draft_size: Option<Value>,
    /// The most guesses below one node; 1 gives chains [default: no limit]
    #[arg(long, value_name = "N", help_heading = "Speculation")]
    draft_branching: Option<usize>,
    /// How guesses are checked: match gives the tokens of plain decoding, and rejection its distribution [default: match]
    #[arg(long, help_heading = "Speculation", value_parser = ["match", "rejection"])]
    verify: Option<String>,
}

impl RequestFlags {
    pub(super) fn request(&self) -> Result<Request> {
        let keys = Value::Object(json::fields(self)).to_string();
        Request::from_json(&keys).map_err(|error| Usage(error.to_string()).into())
    }
}

/// Joins the lists that a repeated flag gave. A flag that was never given is not set.
fn joined<S: serde::Serializer>(lists: &[Value], serializer: S) -> Result<S::Ok, S::Error> {
    if lists.is_empty() {
        return serializer.serialize_none();
    }
    serializer.collect_seq(lists.iter().filter_map(Value::as_array).flatten())
}
