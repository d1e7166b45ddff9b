mod declare;
mod defaults;
mod key;
mod rules;
mod table;
pub(crate) mod types;

use decode_core::{Processor, TokenId};
use decode_text::{keep_big_integers, round_big_integers};
use serde_json::{Map, Value};
use token_data::Stage;

pub(crate) use self::key::Role;
pub use self::key::{Flag, FlagForm, Kind};
pub use self::table::Key;
pub(crate) use self::table::Keys;
use self::types::ConfigSource;
use crate::plan::Plan;
use crate::{Error, Result, json};

/// What to generate, in the keys of the `decode generate` command.
///
/// Build one from JSON, with the methods, or with both. Every key is checked before any token is made.
///
/// ```
/// use decode_engine::Request;
///
/// let request = Request::from_json(r#"{"temperature": 0.7, "top_p": 0.9}"#)?.prompt("Why is the sea salty?").seed(1);
/// request.check()?;
///
/// let error = request.key("num_beams", 4).check().unwrap_err();
/// assert_eq!(error.key(), Some("top_p"));
/// # Ok::<(), decode_engine::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub(crate) keys: Keys,
    pub(crate) processors: Vec<Stage>,
    pub(crate) samples_as_model: bool,
    /// What [`key`](Self::key) could not take. A builder cannot fail, so these wait until the request is checked.
    refused: Vec<Refused>,
}

#[derive(Clone, Debug)]
struct Refused {
    key: String,
    /// Where in the value the fault lies and what it is, unless the key itself is unknown.
    bad_value: Option<(String, String)>,
}

impl Request {
    /// A request with no key set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a JSON object. An unknown or repeated key, or a value of the wrong type, is an error that names the key.
    /// A key that is null is not set, even if it is unknown.
    pub fn from_json(text: &str) -> Result<Self> {
        let mut request = Self::new();
        for (key, value) in json::object(&keep_big_integers(text), json::MAX_VALUES)? {
            request.set(&key, value)?;
        }
        Ok(request)
    }

    /// Sets any key, by its name or as a [`Key`]. Null leaves it unset. A mistake is reported when the request is checked.
    #[must_use]
    pub fn key(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        let key = key.into();
        if let Err(error) = self.set(&key, value.into()) {
            let bad_value = match error {
                Error::BadValue { key: place, problem } => Some((place, problem)),
                _ => None,
            };
            self.refused.push(Refused { key, bad_value });
        }
        self
    }

    /// As [`key`](Self::key), but an unknown key or a wrong type is an error at once.
    pub fn set(&mut self, name: &str, mut value: Value) -> Result<()> {
        self.refused.retain(|refused| refused.key != name);
        let Some(key) = Key::named(name) else {
            return if value.is_null() { Ok(()) } else { Err(unknown_key(name)) };
        };
        // Only a chat template can take an integer beyond 64 bits.
        if !matches!(key, Key::Messages | Key::Tools | Key::ChatTemplateKwargs) {
            round_big_integers(&mut value);
        }
        // The answer repeats a label as it came.
        if key.role() != Role::Label {
            json::make_whole(&mut value);
        }
        self.keys.set(key, value)
    }

    /// Whether `key` is set.
    pub fn has(&self, key: Key) -> bool {
        self.keys.is_set(key)
    }

    /// The text to answer or, if the model has no chat template, to continue.
    #[must_use]
    pub fn prompt(self, text: impl Into<String>) -> Self {
        self.key(Key::Prompt, text.into())
    }

    /// The prompt as token ids.
    #[must_use]
    pub fn prompt_ids(self, tokens: &[TokenId]) -> Self {
        self.key(Key::PromptIds, tokens)
    }

    /// A chat, as OpenAI's API writes it.
    #[must_use]
    pub fn messages(self, messages: &[Value]) -> Self {
        self.key(Key::Messages, messages)
    }

    /// A system turn before the prompt.
    #[must_use]
    pub fn system(self, text: impl Into<String>) -> Self {
        self.key(Key::System, text.into())
    }

    /// The tools that the chat template tells the model of. The request fails if the template leaves them out.
    #[must_use]
    pub fn tools(self, tools: &[Value]) -> Self {
        self.key(Key::Tools, tools)
    }

    /// The most tokens to generate. The default is 512, and `usize::MAX` leaves only the context as a limit.
    #[must_use]
    pub fn max_new_tokens(self, count: usize) -> Self {
        self.key(Key::MaxNewTokens, count)
    }

    /// Ends the text before the first of these.
    #[must_use]
    pub fn stop(self, strings: &[&str]) -> Self {
        self.key(Key::Stop, strings)
    }

    /// Samples at this temperature. The default is greedy decoding.
    #[must_use]
    pub fn temperature(self, temperature: f64) -> Self {
        self.number(Key::Temperature, temperature)
    }

    /// Samples from the likeliest tokens that together reach this probability.
    #[must_use]
    pub fn top_p(self, probability: f64) -> Self {
        self.number(Key::TopP, probability)
    }

    /// Fixes the random draws.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        self.key(Key::Seed, seed)
    }

    /// Generates JSON that fits this schema.
    #[must_use]
    pub fn json_schema(self, schema: Value) -> Self {
        self.key(Key::JsonSchema, schema)
    }

    /// Lists this many of the likeliest tokens beside each generated one.
    #[must_use]
    pub fn top_logprobs(self, count: usize) -> Self {
        self.key(Key::TopLogprobs, count)
    }

    /// Shares cached prefixes and draft text only with requests of this scope.
    #[must_use]
    pub fn scope(self, scope: impl Into<String>) -> Self {
        self.key(Key::Scope, scope.into())
    }

    /// Edits each row with a processor of your own, after those that the keys ask for. It serves sampling and beams alike.
    #[must_use]
    pub fn processor(mut self, processor: impl Processor + 'static) -> Self {
        self.processors.push(Stage::processor(processor));
        self
    }

    /// Takes the sampling values and penalties of the model's generation config as defaults, as a chat app would. It
    /// does nothing beside the key `generation_config`.
    #[must_use]
    pub fn model_sampling(self) -> Self {
        Self { samples_as_model: true, ..self }
    }

    /// Takes from `defaults` each key that this request neither sets nor contradicts, as the command does with its
    /// flags. A `regex` of its own, for instance, also replaces a default `json_schema`.
    #[must_use]
    pub fn with_defaults(mut self, defaults: &Self) -> Self {
        let is_replaced = |refused: &Refused| Key::named(&refused.key).is_some_and(|key| self.keys.is_set(key));
        self.refused.extend(defaults.refused.iter().filter(|refused| !is_replaced(refused)).cloned());
        self.keys.take_defaults(&defaults.keys);
        self.processors.splice(..0, defaults.processors.iter().cloned());
        self.samples_as_model |= defaults.samples_as_model;
        self
    }

    /// Finds what is wrong with the request, as far as that needs no model. An engine does this too.
    pub fn check(&self) -> Result<()> {
        // Which keys conflict then depends on what the model's config holds.
        if self.samples_as_model || matches!(self.keys.generation_config, Some(ConfigSource::Model)) {
            return self.check_names_and_types();
        }
        Plan::new(self.clone(), &Map::new()).map(drop)
    }

    pub(crate) fn check_names_and_types(&self) -> Result<()> {
        let Some(Refused { key, bad_value }) = self.refused.first() else { return Ok(()) };
        match bad_value {
            Some((place, problem)) => Err(Error::bad_value(place, problem)),
            None => Err(unknown_key(key)),
        }
    }

    /// JSON has no NaN or infinity, and would make them null. As text they are refused by name instead.
    fn number(self, key: Key, value: f64) -> Self {
        if value.is_finite() { self.key(key, value) } else { self.key(key, value.to_string()) }
    }
}

fn unknown_key(name: &str) -> Error {
    json::unknown_key(name, Key::all().map(Key::name))
}
