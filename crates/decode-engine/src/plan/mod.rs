//! A request's keys, interpreted once and checked as far as that needs no model.

mod beams;
mod constraint;
mod generation_config;
mod processors;
mod prompt;
mod reply;
mod sampling;
mod speculation;

use std::time::Duration;

pub(crate) use beams::Beams;
pub(crate) use constraint::{GrammarPlan, GrammarSource};
use decode_core::{Logprobs, Rng, TokenId};
use generation_config::ConfigOnly;
pub(crate) use generation_config::drop_unknown_bans;
pub(crate) use processors::{KeyedStage, ProcessorPlan};
pub(crate) use prompt::{PromptSource, Truncation};
pub(crate) use reply::ReplyPlan;
pub(crate) use sampling::Sampling;
use serde_json::{Map, Value};
pub(crate) use speculation::Speculation;

use crate::request::Keys;
use crate::request::types::Strings;
use crate::{Error, Key, Request, Result};

/// With more, or longer, stop strings every token would take noticeably longer.
const MAX_STOP_BYTES: usize = 64 << 10;
/// An answer holds this many pairs for each of its tokens. OpenAI's API allows 20.
const MAX_TOP_LOGPROBS: usize = 1024;
/// A scope names a user or a tenant, and the cache of drafts may keep the name.
const MAX_SCOPE_BYTES: usize = 4096;

pub(crate) struct Plan {
    /// The request's `id` and `category`, for its answer to repeat.
    pub(crate) label: Map<String, Value>,
    pub(crate) prompt: PromptSource,
    pub(crate) reply: ReplyPlan,
    pub(crate) heals: bool,
    pub(crate) scope: Option<String>,
    pub(crate) stopping: Stopping,
    pub(crate) processors: ProcessorPlan,
    pub(crate) grammar: Option<GrammarPlan>,
    pub(crate) method: Method,
    pub(crate) prediction: Option<String>,
    pub(crate) logprobs: Logprobs,
    pub(crate) scores_prompt: bool,
    /// About how much memory the request itself takes.
    pub(crate) bytes: usize,
}

pub(crate) enum Method {
    /// Sequences that each grow by themselves, greedily or by sampling.
    Sequences(Sampling, Speculation),
    Beams(Beams),
    Choices(Vec<String>),
}

pub(crate) struct Stopping {
    pub(crate) max_new_tokens: Option<usize>,
    /// A generation config's limit, which counts the prompt too. `max_new_tokens` wins over it.
    pub(crate) max_length: Option<usize>,
    pub(crate) end_tokens: Option<Vec<TokenId>>,
    pub(crate) strings: Vec<String>,
    pub(crate) max_time: Option<Duration>,
    pub(crate) skips_special_tokens: bool,
}

impl Plan {
    /// `model_config` is what `generation_config: "model"` stands for.
    pub(crate) fn new(request: Request, model_config: &Map<String, Value>) -> Result<Self> {
        request.check_names_and_types()?;
        let Request { mut keys, processors: custom, samples_as_model, .. } = request;
        let bytes = keys.bytes();
        let config_only = generation_config::apply(&mut keys, model_config, samples_as_model)?;
        if let Some(conflict) = keys.conflicts().into_iter().next() {
            return Err(conflict.into());
        }

        let reply = ReplyPlan::new(&keys);
        let prompt = PromptSource::new(&mut keys)?;
        let grammar = GrammarPlan::new(&mut keys)?;
        let processors = ProcessorPlan::new(&mut keys, &config_only, custom)?;
        let seed = keys.seed.and_then(|seed| seed.0).unwrap_or_else(Rng::random_seed);
        let speculation = Speculation::new(&keys)?;
        let method = if let Some(choices) = keys.choices.take() {
            constraint::check_choices(&choices, &processors)?;
            Method::Choices(choices)
        } else if keys.wants_beams() {
            Method::Beams(Beams::new(&mut keys, &config_only, seed)?)
        } else {
            Method::Sequences(Sampling::new(&keys, &config_only, seed)?, speculation)
        };

        let top = keys.top_logprobs.unwrap_or(0);
        at_most(Key::TopLogprobs, top, MAX_TOP_LOGPROBS, "tokens")?;
        at_most(Key::Scope, keys.scope.as_ref().map_or(0, String::len), MAX_SCOPE_BYTES, "bytes")?;
        let mut label = Map::new();
        for (key, value) in [(Key::Id, keys.id.take()), (Key::Category, keys.category.take())] {
            if let Some(value) = value {
                label.insert(key.into(), value);
            }
        }
        Ok(Self {
            label,
            prompt,
            reply,
            heals: keys.token_healing == Some(true),
            stopping: Stopping::new(&mut keys, &config_only)?,
            scope: keys.scope.take(),
            processors,
            grammar,
            method,
            prediction: keys.prediction.take().filter(|text| !text.is_empty()),
            logprobs: Logprobs::default().top(top).processed(keys.has_effect(Key::LogprobsMode)),
            scores_prompt: keys.prompt_logprobs == Some(true),
            bytes,
        })
    }
}

impl Stopping {
    fn new(keys: &mut Keys, config_only: &ConfigOnly) -> Result<Self> {
        let strings = keys.stop.take().map(Strings::into_vec).unwrap_or_default();
        at_most(Key::Stop, strings.iter().map(String::len).sum(), MAX_STOP_BYTES, "bytes")?;
        let max_time = match keys.max_time {
            Some(seconds) if seconds < 0.0 => {
                return Err(Error::bad_value(Key::MaxTime, format!("it is {seconds}, and must be 0 or more seconds")));
            }
            Some(seconds) => Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
            None => None,
        };
        Ok(Self {
            max_new_tokens: keys.max_new_tokens,
            max_length: config_only.max_length,
            end_tokens: keys.eos_token_id.take().map(|ids| ids.0),
            strings,
            max_time,
            skips_special_tokens: keys.skip_special_tokens != Some(false),
        })
    }
}

fn at_most(key: Key, count: usize, limit: usize, unit: &str) -> Result<()> {
    if count > limit {
        return Err(Error::bad_value(key, format!("{count} {unit} are over the limit of {limit}")));
    }
    Ok(())
}
