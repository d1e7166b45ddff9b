mod defaults;
pub(crate) mod keys;

use decode_core::{Processor, TokenId};
use serde_json::{Map, Value};
use token_data::Stage;

use self::keys::Keys;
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
    pub fn from_json(text: &str) -> Result<Self> {
        let mut request = Self::new();
        for (key, value) in json::object(text, json::MAX_VALUES)? {
            request.set(&key, value)?;
        }
        Ok(request)
    }

    /// Sets any key. Null leaves it unset.
    #[must_use]
    pub fn key(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        let (key, value) = (key.into(), value.into());
        self.refused.retain(|refused| refused.key != key);
        let is_null = value.is_null();
        match self.set(&key, value) {
            Ok(()) => {}
            Err(Error::BadValue { key: place, problem }) => {
                self.refused.push(Refused { key, bad_value: Some((place, problem)) });
            }
            // An unknown key that is null is simply not set.
            Err(_) if is_null => {}
            Err(_) => self.refused.push(Refused { key, bad_value: None }),
        }
        self
    }

    /// The text to answer or, if the model has no chat template, to continue.
    #[must_use]
    pub fn prompt(self, text: impl Into<String>) -> Self {
        self.key("prompt", text.into())
    }

    /// The prompt as token ids.
    #[must_use]
    pub fn prompt_ids(self, tokens: &[TokenId]) -> Self {
        self.key("prompt_ids", tokens)
    }

    /// A chat, as OpenAI's API writes it.
    #[must_use]
    pub fn messages(self, messages: &[Value]) -> Self {
        self.key("messages", messages)
    }

    /// A system turn before the prompt.
    #[must_use]
    pub fn system(self, text: impl Into<String>) -> Self {
        self.key("system", text.into())
    }

    /// The tools that the chat template tells the model of. The request fails if the template leaves them out.
    #[must_use]
    pub fn tools(self, tools: &[Value]) -> Self {
        self.key("tools", tools)
    }

    /// The most tokens to generate. The default is 512.
    #[must_use]
    pub fn max_new_tokens(self, count: usize) -> Self {
        self.key("max_new_tokens", count)
    }

    /// Ends the text before the first of these.
    #[must_use]
    pub fn stop(self, strings: &[&str]) -> Self {
        self.key("stop", strings)
    }

    /// Samples at this temperature. The default is greedy decoding.
    #[must_use]
    pub fn temperature(self, temperature: f64) -> Self {
        self.number("temperature", temperature)
    }

    /// Samples from the likeliest tokens that together reach this probability.
    #[must_use]
    pub fn top_p(self, probability: f64) -> Self {
        self.number("top_p", probability)
    }

    /// Fixes the random draws.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        self.key("seed", seed)
    }

    /// Generates JSON that fits this schema.
    #[must_use]
    pub fn json_schema(self, schema: Value) -> Self {
        self.key("json_schema", schema)
    }

    /// Lists this many of the likeliest tokens beside each generated one.
    #[must_use]
    pub fn top_logprobs(self, count: usize) -> Self {
        self.key("top_logprobs", count)
    }

    /// Shares cached prefixes and draft text only with requests of this scope.
    #[must_use]
    pub fn scope(self, scope: impl Into<String>) -> Self {
        self.key("scope", scope.into())
    }

    /// Edits each row with a processor of your own, after those that the keys ask for. It serves sampling and beams alike.
    #[must_use]
    pub fn processor(mut self, processor: impl Processor + 'static) -> Self {
        self.processors.push(Stage::processor(processor));
        self
    }

    /// Takes from `defaults` each key that this request neither sets nor contradicts, as the command does with its
    /// flags. A `regex` of its own, for instance, also replaces a default `json_schema`.
    #[must_use]
    pub fn with_defaults(mut self, defaults: &Self) -> Self {
        let contradicted = defaults::contradicted(&self.keys, &defaults.keys);
        for refused in &defaults.refused {
            if !self.keys.is_set(&refused.key) && !contradicted.contains(&refused.key.as_str()) {
                self.refused.push(refused.clone());
            }
        }
        self.keys.fill_from(&defaults.keys, |name| !contradicted.contains(&name));
        self.processors.splice(..0, defaults.processors.iter().cloned());
        self
    }

    /// Finds what is wrong with the request, as far as that needs no model. An engine does this too.
    pub fn check(&self) -> Result<()> {
        // Which keys conflict then depends on what the model's config holds.
        if self.keys.generation_config.as_ref().is_some_and(|source| source == "model") {
            return self.check_names_and_types();
        }
        Plan::new(self.clone(), &Map::new()).map(drop)
    }

    pub(crate) fn check_names_and_types(&self) -> Result<()> {
        let Some(Refused { key, bad_value }) = self.refused.first() else { return Ok(()) };
        match bad_value {
            Some((place, problem)) => Err(Error::bad_value(place, problem)),
            None => Err(json::unknown_key(key, Keys::NAMES.iter().copied())),
        }
    }

    fn set(&mut self, key: &str, mut value: Value) -> Result<()> {
        // The answer repeats these two as they came.
        if key != "id" && key != "category" {
            json::make_whole(&mut value);
        }
        self.keys.set(key, value)
    }

    /// JSON has no NaN or infinity, and would make them null. As text they are refused by name instead.
    fn number(self, key: &str, value: f64) -> Self {
        if value.is_finite() { self.key(key, value) } else { self.key(key, value.to_string()) }
    }
}
