//! Defaults from a generation config, as transformers reads one.

use decode_core::TokenId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use token_data::Stage;

use crate::request::types::{ConfigSource, Object};
use crate::request::{Keys, Role};
use crate::{Error, Key, Result, json};

/// transformers samples from this many tokens unless its config says otherwise.
const DEFAULT_TOP_K: i64 = 50;

/// What a model's own config holds of these applies to every request that does not say otherwise.
const BANS: [&str; 3] = ["suppress_tokens", "begin_suppress_tokens", "bad_words_ids"];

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

/// Adds the defaults that generation configs give to a request's `keys`, and returns what has no key.
pub(super) fn apply(keys: &mut Keys, model_config: &Object, samples_as_model: bool) -> Result<ConfigOnly> {
    let of_model = |wanted: &dyn Fn(&str) -> bool| -> Object {
        let entries = model_config.iter().filter(|(name, _)| wanted(name));
        entries.map(|(name, value)| (name.clone(), value.clone())).collect()
    };
    let mut config = of_model(&|name| BANS.contains(&name));
    let source = keys.generation_config.take();
    // Publishers add notes of their own, which transformers passes over too.
    let refuses_unknown = matches!(source, Some(ConfigSource::Given(_)));
    let is_whole = source.is_some();
    match source {
        Some(ConfigSource::Given(given)) => config.extend(given.into_iter().filter(|(_, value)| !value.is_null())),
        // The model's end tokens already include the config's.
        Some(ConfigSource::Model) => config = of_model(&|name| name != Key::EosTokenId.name()),
        None if samples_as_model => config.extend(of_model(&says_how_to_sample)),
        None => {}
    }
    let (mut defaults, config_only) = split(config, refuses_unknown).map_err(within_config)?;
    if keys.choices.is_some() {
        defaults.retain(|key| matches!(key, Key::MaxNewTokens | Key::MaxTime | Key::EosTokenId));
        keys.take_defaults(&defaults);
        return Ok(ConfigOnly { max_length: config_only.max_length, ..ConfigOnly::default() });
    }

    // transformers passes over sampling values unless sampling is on, where in a request they would turn it on.
    let has_beams = keys.forces_words() || keys.num_beams.map_or(defaults.wants_beams(), |beams| beams != 1);
    if keys.forces_words() || keys.has_effect(Key::NumBeamGroups) {
        defaults.do_sample = None;
    }
    let samples = keys.do_sample.or(defaults.do_sample) == Some(true) || (!has_beams && keys.samples());
    if !samples {
        defaults.retain(|key| !key.is_for_sampling());
    } else if is_whole || defaults.do_sample == Some(true) {
        defaults.top_k.get_or_insert(DEFAULT_TOP_K);
    }
    if !has_beams {
        let has_samples = samples || keys.chain.is_some();
        defaults.retain(|key| key.role() != Role::Beams && (has_samples || key != Key::NumReturnSequences));
    }
    keys.take_defaults(&defaults);
    Ok(config_only)
}

/// Drops the bans of tokens that the model does not have, as transformers does. They must not fail every request.
pub(crate) fn drop_unknown_bans(model_config: &mut Object, vocab_size: usize) {
    let is_unknown = |id: &Value| id.as_u64().is_some_and(|id| id >= vocab_size as u64);
    for name in BANS {
        if let Some(Value::Array(bans)) = model_config.get_mut(name) {
            bans.retain(|ban| !is_unknown(ban) && !ban.as_array().is_some_and(|word| word.iter().any(is_unknown)));
        }
    }
}

fn says_how_to_sample(name: &str) -> bool {
    match Key::named(name) {
        Some(Key::DoSample) => true,
        Some(Key::MinNewTokens) => false,
        Some(key) => key.is_for_sampling() || key.role() == Role::Processor,
        None => ["epsilon_cutoff", "eta_cutoff", "sequence_bias"].contains(&name),
    }
}

/// Sorts a config into request keys and the rest, and checks the types of both.
fn split(config: Object, refuses_unknown: bool) -> Result<(Keys, ConfigOnly)> {
    let shared = || Key::all().filter(|key| key.is_in_config());
    let (mut defaults, mut rest) = (Keys::default(), json::fields(&ConfigOnly::default()));
    for (key, mut value) in config.into_iter().filter(|(_, value)| !value.is_null()) {
        json::make_whole(&mut value);
        let key = if key == "stop_strings" { Key::Stop.into() } else { key };
        if let Some(shared) = shared().find(|shared| shared.name() == key) {
            defaults.set(shared, value)?;
        } else if let Some(field) = rest.get_mut(&key) {
            *field = value;
        } else if let Some((_, neutral)) = unsupported().into_iter().find(|&(name, _)| name == key) {
            if value != neutral {
                return Err(Error::bad_value(key, "this setting is not supported; give a config without it"));
            }
        } else if refuses_unknown && !HARMLESS.iter().any(|start| key.starts_with(start)) {
            return Err(json::unknown_key(
                &key,
                rest.keys().map(String::as_str).chain(shared().map(|key| -> &str { key.name() })),
            ));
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
