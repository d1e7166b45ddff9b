//! From a body to the engine's request. A protocol turns its own fields into our keys, and what is left must be ours.

mod fields;
mod options;
mod turns;

use std::sync::Arc;

use decode_engine::{Key, Request};
use serde_json::{Map, Value};

pub(crate) use self::fields::{CACHE_MARKS, Fields};
pub(crate) use self::options::{function_choice, function_tool};
pub(crate) use self::turns::{Turns, without_billing_header};
use crate::app::App;
use crate::fault::{Fault, Result};
use crate::http::Caller;

/// Fields of any API that label, bill, route or store a request, or steer a cache.
const LABELS: [&str; 19] = [
    "billing_policy",
    "cache_prompt",
    "client_metadata",
    "diagnostics",
    "id_slot",
    "inference_geo",
    "keep_alive",
    "metadata",
    "model",
    "priority",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "speed",
    "storage_routing",
    "store",
    "user",
];

/// As in OpenAI's API.
const MAX_SEQUENCES: usize = 128;

pub(crate) struct Body {
    pub(crate) app: Arc<App>,
    pub(crate) fields: Fields,
    /// How many of each request's sequences the client gets.
    pub(crate) sequences: usize,
    scope: Option<String>,
    /// Each key that a field of the protocol has set, with that field.
    origins: Vec<(Key, &'static str)>,
}

impl Body {
    pub(crate) fn new(app: Arc<App>, caller: Caller, object: Map<String, Value>) -> Result<Self> {
        let mut body = Self {
            app,
            fields: Fields::new(String::new(), object.into())?,
            sequences: 1,
            scope: None,
            origins: Vec::new(),
        };
        // Our own key for it is a salt too, so that no client picks its scope.
        if let Some(salt) = body.fields.take::<String>("cache_salt")? {
            body.set("cache_salt", Key::Scope, salt)?;
        }
        body.scope = caller.scope(body.fields.take::<String>(Key::Scope.name())?.as_deref());
        Ok(body)
    }

    pub(crate) fn has(&self, key: Key) -> bool {
        self.fields.has(key.name())
    }

    /// Sets `key` as the protocol's `field` asks.
    pub(crate) fn set(&mut self, field: &'static str, key: Key, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        if self.fields.get(key.name()).is_some_and(|given| *given != value) {
            let other = self.origins.iter().find(|(set, _)| *set == key).map_or(key.name(), |(_, field)| field);
            return Err(Fault::invalid(field, format!("{other} is set too; give only one")));
        }
        self.note_origin(field, key);
        self.fields.entries.insert(key.name().into(), value);
        Ok(())
    }

    /// Has errors about `key` name `field`.
    pub(crate) fn note_origin(&mut self, field: &'static str, key: Key) {
        self.origins.push((key, field));
    }

    /// Sets `key` unless the client has.
    pub(crate) fn suggest(&mut self, key: Key, value: impl Into<Value>) {
        self.fields.entries.entry(key.name()).or_insert_with(|| value.into());
    }

    pub(crate) fn rename(&mut self, field: &'static str, key: Key) -> Result<()> {
        self.fields.value(field).map_or(Ok(()), |value| self.set(field, key, value))
    }

    /// Reads `n`, for a protocol that can return several sequences.
    pub(crate) fn read_sequences(&mut self) -> Result<()> {
        self.rename("n", Key::NumReturnSequences)?;
        let name = Key::NumReturnSequences.name();
        self.sequences = self.fields.take(name).map_err(|fault| self.blame(fault))?.unwrap_or(1);
        if !(1..=MAX_SEQUENCES).contains(&self.sequences) {
            return Err(self.blame(Fault::invalid(name, format!("must be from 1 to {MAX_SEQUENCES}"))));
        }
        Ok(())
    }

    /// The request that the fields make, with the server's and the model's defaults.
    pub(crate) fn request(&mut self) -> Result<Request> {
        self.fields.pass_over(&LABELS);
        self.fields.allow_only(Key::NumReturnSequences.name(), 1)?;
        let defaults = &self.app.options.defaults;
        let config = self.fields.get(Key::GenerationConfig.name()).unwrap_or(&Value::Null);
        let config_has_limit = ["max_new_tokens", "max_length"].iter().any(|name| !config[name].is_null());
        let mut request = Request::new().key(Key::Scope, self.scope.clone()).model_sampling();
        for (name, value) in std::mem::take(&mut self.fields.entries) {
            request.set(&name, value).map_err(|error| self.blame(error.into()))?;
        }
        request = request.with_defaults(defaults);
        // The engine ranks all `choices`, of which the client gets the best.
        if self.sequences > 1 && !request.has(Key::Choices) {
            request = request.key(Key::NumReturnSequences, self.sequences);
            // Clients expect samples, also of a model whose config is greedy.
            if ![Key::DoSample, Key::NumBeams, Key::Chain].into_iter().any(|key| request.has(key)) {
                request = request.key(Key::DoSample, true);
            }
        }
        Ok(if config_has_limit || request.has(Key::MaxNewTokens) {
            request
        } else {
            request.max_new_tokens(usize::MAX)
        })
    }

    /// Names the client's own field, where the fault is about a key that the field has set.
    pub(crate) fn blame(&self, fault: Fault) -> Fault {
        self.origins.iter().fold(fault, |fault, (key, field)| fault.renamed(key.name(), field))
    }
}
