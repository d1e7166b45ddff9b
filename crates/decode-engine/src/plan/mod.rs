//! A request's keys, interpreted once and checked as far as that needs no model.

mod beams;
mod constraint;
mod generation_config;
mod processors;
mod prompt;
mod sampling;
mod speculation;

use std::time::Duration;

pub(crate) use beams::Beams;
pub(crate) use constraint::{GrammarPlan, GrammarSource};
use decode_core::{Logprobs, Rng, TokenId};
use generation_config::ConfigOnly;
pub(crate) use processors::{KeyedStage, ProcessorPlan};
pub(crate) use prompt::PromptSource;
pub(crate) use sampling::Sampling;
use serde_json::{Map, Value};
pub(crate) use speculation::Speculation;

use crate::request::keys::{Keys, LogprobsMode, Strings};
use crate::{Error, Request, Result};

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
    pub(crate) heals: bool,
    pub(crate) scope: Option<String>,
    pub(crate) stopping: Stopping,
    pub(crate) processors: ProcessorPlan,
    pub(crate) grammar: Option<GrammarPlan>,
    pub(crate) method: Method,
    pub(crate) logprobs: Logprobs,
    pub(crate) scores_prompt: bool,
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
        let Request { mut keys, processors: custom, .. } = request;
        let config_only = generation_config::apply(&mut keys, model_config)?;

        let prompt = PromptSource::new(&mut keys)?;
        let grammar = GrammarPlan::new(&mut keys)?;
        let processors = ProcessorPlan::new(&mut keys, &config_only, custom)?;
        let seed = keys.seed.unwrap_or_else(Rng::random_seed);
        let method = if let Some(choices) = keys.choices.take() {
            constraint::check_choices(&choices, &keys, &processors)?;
            Method::Choices(choices)
        } else if keys.wants_beams() {
            Method::Beams(Beams::new(&mut keys, &config_only, seed)?)
        } else {
            refuse(
                &beams::settings(&keys)?,
                "is for beam search, and there is 1 beam; leave it out, or raise num_beams",
            )?;
            Method::Sequences(Sampling::new(&keys, &config_only, seed)?, Speculation::new(&keys)?)
        };

        let top = keys.top_logprobs.unwrap_or(0);
        at_most("top_logprobs", top, MAX_TOP_LOGPROBS, "tokens")?;
        at_most("scope", keys.scope.as_ref().map_or(0, String::len), MAX_SCOPE_BYTES, "bytes")?;
        let mut label = Map::new();
        for (key, value) in [("id", keys.id.take()), ("category", keys.category.take())] {
            if let Some(value) = value {
                label.insert(key.into(), value);
            }
        }
        Ok(Self {
            label,
            prompt,
            heals: keys.token_healing == Some(true),
            stopping: Stopping::new(&mut keys, &config_only)?,
            scope: keys.scope,
            processors,
            grammar,
            method,
            logprobs: Logprobs::default().top(top).processed(keys.logprobs_mode == Some(LogprobsMode::Processed)),
            scores_prompt: keys.prompt_logprobs == Some(true),
        })
    }
}

impl Stopping {
    fn new(keys: &mut Keys, config_only: &ConfigOnly) -> Result<Self> {
        let strings = keys.stop.take().map(Strings::into_vec).unwrap_or_default();
        at_most("stop", strings.iter().map(String::len).sum(), MAX_STOP_BYTES, "bytes")?;
        let max_time = match keys.max_time {
            Some(seconds) if seconds < 0.0 => {
                return Err(Error::bad_value("max_time", format!("it is {seconds}, and must be 0 or more seconds")));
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

/// A key, and whether it has a value that would have an effect.
type Setting = (&'static str, bool);

/// Fails for the first of `settings` that would have an effect.
fn refuse(settings: &[Setting], why: &str) -> Result<()> {
    match settings.iter().find(|&&(_, is_set)| is_set) {
        Some(&(key, _)) => Err(Error::conflict(key, why)),
        None => Ok(()),
    }
}

/// Fails if two of `settings` are set.
fn at_most_one(settings: &[Setting]) -> Result<()> {
    let mut set = settings.iter().filter(|&&(_, is_set)| is_set).map(|&(key, _)| key);
    match (set.next(), set.next()) {
        (Some(first), Some(second)) => Err(Error::conflict(first, format!("and {second} are both set; give only one"))),
        _ => Ok(()),
    }
}

fn at_most(key: &'static str, count: usize, limit: usize, unit: &str) -> Result<()> {
    if count > limit {
        return Err(Error::bad_value(key, format!("{count} {unit} are over the limit of {limit}")));
    }
    Ok(())
}
