//! Defaults from a generation config, as transformers reads one.

use decode_core::TokenId;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use token_data::Stage;

use super::sampling;
use crate::request::keys::{BEAMS, Keys, PROCESSORS, SAMPLING};
use crate::{Error, Result, json};

/// transformers samples from this many tokens unless its config says otherwise.
const DEFAULT_TOP_K: i64 = 50;

/// The keys of a config that are request keys too, beside those for sampling, processors and beams.
const SHARED: [&str; 9] = [
    "do_sample",
    "max_new_tokens",
    "max_time",
    "eos_token_id",
    "stop",
    "num_beams",
    "num_return_sequences",
    "force_words_ids",
    "token_healing",
];

/// Beginnings of the keys that are about padding, caches, speed or the shape of the result, and never change a token.
const HARMLESS: [&str; 23] = [
    "_",
    "assistant_",
    "attn_implementation",
    "bos_token_id",
    "cache_",
    "compile_config",
    "continuous_batching_config",
    "decoder_start_token_id",
    "disable_compile",
    "is_assistant",
    "low_memory",
    "max_cache_len",
    "max_matching_ngram_size",
    "num_assistant_tokens",
    "output_",
    "pad_token_id",
    "prefill_chunk_size",
    "prompt_lookup_num_tokens",
    "remove_invalid_values",
    "return_",
    "target_lookbehind",
    "transformers_version",
    "use_cache",
];

/// The keys that change tokens in a way that we do not have, each with the value at which it does nothing.
fn unsupported() -> [(&'static str, Value); 12] {
    [
        ("constraints", json!([])),
        ("dola_layers", Value::Null),
        ("encoder_no_repeat_ngram_size", json!(0)),
        ("encoder_repetition_penalty", json!(1)),
        ("exponential_decay_length_penalty", Value::Null),
        ("forced_bos_token_id", Value::Null),
        ("forced_decoder_ids", json!([])),
        ("forced_eos_token_id", Value::Null),
        ("guidance_scale", json!(1)),
        ("penalty_alpha", json!(0)),
        ("renormalize_logits", json!(false)),
        ("watermarking_config", Value::Null),
    ]
}

/// What a config can say and a request cannot.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct ConfigOnly {
    pub(super) max_length: Option<usize>,
    pub(super) min_length: Option<usize>,
    epsilon_cutoff: Option<f32>,
    eta_cutoff: Option<f32>,
    sequence_bias: Option<Vec<(Vec<TokenId>, f32)>>,
    suppress_tokens: Option<Vec<TokenId>>,
    begin_suppress_tokens: Option<Vec<TokenId>>,
}

impl ConfigOnly {
    pub(super) fn processors(&self) -> impl Iterator<Item = Stage> {
        let tokens = |list: &Option<Vec<TokenId>>| list.clone().filter(|tokens| !tokens.is_empty());
        let stages = [
            self.sequence_bias.clone().filter(|bias| !bias.is_empty()).map(Stage::sequence_bias),
            tokens(&self.suppress_tokens).map(Stage::suppress_tokens),
            tokens(&self.begin_suppress_tokens).map(Stage::begin_suppress_tokens),
        ];
        stages.into_iter().flatten()
    }

    pub(super) fn cuts(&self) -> impl Iterator<Item = Stage> {
        let active = |cutoff: Option<f32>| cutoff.filter(|&cutoff| 0.0 < cutoff && cutoff < 1.0);
        let stages =
            [active(self.epsilon_cutoff).map(Stage::epsilon_cutoff), active(self.eta_cutoff).map(Stage::eta_cutoff)];
        stages.into_iter().flatten()
    }
}

/// Adds the defaults that the request's `generation_config` gives to its `keys`, and returns what has no key.
pub(super) fn apply(keys: &mut Keys, model_config: &Map<String, Value>) -> Result<ConfigOnly> {
    let (mut defaults, config_only) = match keys.generation_config.take() {
        None => return Ok(ConfigOnly::default()),
        Some(Value::Object(config)) => split(config, true).map_err(within_config)?,
        Some(source) if source == "model" => {
            let mut config = model_config.clone();
            // The model's end tokens already include these.
            config.shift_remove("eos_token_id");
            // Publishers add notes of their own, which transformers passes over too.
            split(config, false).map_err(within_config)?
        }
        Some(other) => {
            return Err(Error::bad_value(
                "generation_config",
                format!("it must be \"model\" or an object, not {other}"),
            ));
        }
    };
    let config_only = drop_unused(&mut defaults, config_only, keys);
    keys.fill_from(&defaults, |_| true);
    Ok(config_only)
}

/// Sorts a config into request keys and the rest, and checks the types of both.
fn split(config: Map<String, Value>, refuses_unknown: bool) -> Result<(Keys, ConfigOnly)> {
    let shared = || SHARED.iter().chain(&SAMPLING).chain(&PROCESSORS).chain(&BEAMS).copied();
    let (mut defaults, mut rest) = (Keys::default(), json::fields(&ConfigOnly::default()));
    for (key, mut value) in config.into_iter().filter(|(_, value)| !value.is_null()) {
        json::make_whole(&mut value);
        let key = if key == "stop_strings" { "stop".to_owned() } else { key };
        if shared().any(|name| name == key) {
            defaults.set(&key, value)?;
        } else if let Some(field) = rest.get_mut(&key) {
            *field = value;
        } else if let Some((_, neutral)) = unsupported().into_iter().find(|&(name, _)| name == key) {
            if value != neutral {
                return Err(Error::bad_value(key, "this setting is not supported; give a config without it"));
            }
        } else if refuses_unknown && !HARMLESS.iter().any(|start| key.starts_with(start)) {
            return Err(json::unknown_key(&key, shared().chain(rest.keys().map(String::as_str))));
        }
    }
    Ok((defaults, json::typed(rest)?))
}

fn within_config(error: Error) -> Error {
    match error {
        Error::BadValue { key, problem } => Error::BadValue { key: format!("generation_config.{key}"), problem },
        Error::UnknownKey { key, hint } => Error::UnknownKey { key: format!("generation_config.{key}"), hint },
        error => error,
    }
}

/// Drops the defaults that the request's way of decoding has no use for. transformers passes over them, where the same
/// keys in a request would turn sampling on or be a conflict.
fn drop_unused(defaults: &mut Keys, config_only: ConfigOnly, own: &Keys) -> ConfigOnly {
    if own.choices.is_some() {
        defaults.retain(|key| ["max_new_tokens", "max_time", "eos_token_id"].contains(&key));
        return ConfigOnly { max_length: config_only.max_length, ..ConfigOnly::default() };
    }
    if own.sets_any(&["json_schema", "regex", "lark"]) {
        defaults.token_healing = None;
    }
    let has_chain = own.chain.is_some();
    if has_chain {
        defaults.num_beams = None;
        defaults.force_words_ids = None;
    }

    let has_beams =
        own.forces_words() || defaults.forces_words() || own.num_beams.or(defaults.num_beams).unwrap_or(1) != 1;
    let samples = own.do_sample.or(defaults.do_sample) == Some(true) || (!has_beams && sampling::samples(own));
    if samples && !has_chain {
        defaults.top_k.get_or_insert(DEFAULT_TOP_K);
    } else {
        defaults.retain(|key| !SAMPLING.contains(&key));
    }
    if !has_beams {
        defaults.retain(|key| !BEAMS.contains(&key));
    }
    if !has_beams && !samples && !has_chain {
        defaults.num_return_sequences = None;
    }
    config_only
}
