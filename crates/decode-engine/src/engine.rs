use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use decode_checkpoint::Encoder;
use decode_core::{Decoder, Model, RequestId, Scheduler, Sequence, TokenId, Update, Vocabulary};
use ngram_cache::DraftCache;
use serde_json::{Map, Value};
use spec_sampler::DraftModel;

use crate::build::{AnyModel, Builder, Job, Receipt};
use crate::plan::Plan;
use crate::{Answer, Error, Event, LoadOptions, Request, Result, Stream, load};

/// On a CPU, more rows than this in a call soon cost as much each as they would alone.
const DEFAULT_BATCH_SIZE: usize = 8;

/// A model, its tokenizer, and the requests that run on it.
///
/// [`stream`](Self::stream) and [`generate`](Self::generate) run one request. For several at once, [`submit`](Self::submit)
/// them and call [`step`](Self::step) until the engine [is idle](Self::is_idle). It can be moved to another thread.
pub struct Engine {
    scheduler: Scheduler<AnyModel, Box<dyn Job>>,
    builder: Builder,
    generation_config: Map<String, Value>,
    runner: String,
    receipts: HashMap<RequestId, Receipt>,
    /// Events that were made and not yet given out.
    backlog: Vec<Event>,
}

impl Engine {
    /// Loads a hub id, a folder, a GGUF file or `OWNER/REPO:QUANT`, with the default options.
    pub fn open(model: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(model, &LoadOptions::new())
    }

    /// Loads a model onto the backend that `options` name.
    pub fn open_with(model: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let loaded = load::target(model.as_ref(), options)?;
        let mut engine = Self::from_boxed(loaded.model, loaded.tokenizer, &loaded.end_tokens);
        engine.generation_config = loaded.generation_config;
        engine.runner = loaded.runner;
        match load::draft(options) {
            Some(draft) => {
                let with_draft = draft.and_then(|draft| engine.draft_model(draft.model, &*draft.tokenizer));
                with_draft.map_err(|error| Error::DraftModel(Box::new(error)))
            }
            None => Ok(engine),
        }
    }

    /// Runs a model of your own. `end_tokens` end an answer unless its request names others.
    pub fn new(model: impl Model + Send + 'static, tokenizer: Arc<dyn Encoder>, end_tokens: &[TokenId]) -> Self {
        Self::from_boxed(Box::new(model), tokenizer, end_tokens)
    }

    fn from_boxed(model: AnyModel, tokenizer: Arc<dyn Encoder>, end_tokens: &[TokenId]) -> Self {
        let engine = Self {
            builder: Builder::new(tokenizer, end_tokens, model.limits()),
            scheduler: Scheduler::new(Decoder::new(model)),
            generation_config: Map::new(),
            runner: "a model of the caller's".into(),
            receipts: HashMap::new(),
            backlog: Vec::new(),
        };
        engine.batch_size(DEFAULT_BATCH_SIZE)
    }

    /// Runs at most this many requests together, and keeps as many chats in the cache. The default is 8.
    #[must_use]
    pub fn batch_size(self, requests: usize) -> Self {
        Self { scheduler: self.scheduler.batch_size(requests).remember(requests.max(1)), ..self }
    }

    /// Sets what `generation_config: "model"` stands for. [`open`](Self::open) takes it from the model's files.
    #[must_use]
    pub fn generation_config(self, generation_config: Map<String, Value>) -> Self {
        Self { generation_config, ..self }
    }

    /// Drafts from this cache and adds each answer to it. Keep a clone to save it, or to share it with other engines.
    /// The default is a small cache of the engine's own.
    #[must_use]
    pub fn draft_cache(mut self, cache: DraftCache) -> Self {
        self.builder.drafts.cache = cache;
        self
    }

    /// Also drafts with a smaller model, whose `vocabulary` must be that of the engine's tokenizer.
    pub fn draft_model(mut self, model: impl Model + Send + 'static, vocabulary: &dyn Vocabulary) -> Result<Self> {
        let model = DraftModel::new(Box::new(model) as AnyModel, vocabulary, &**self.tokenizer());
        self.builder.drafts.model = Some(model.map_err(decode_core::Error::from)?);
        Ok(self)
    }

    /// The tokenizer, which also decodes tokens and finds them by name.
    pub fn tokenizer(&self) -> &Arc<dyn Encoder> {
        self.builder.tokenizer()
    }

    /// What the model runs on, in words. For wgpu that is the adapter.
    pub fn runner(&self) -> &str {
        &self.runner
    }

    /// The prompt of a request as the model would see it, with the chat template applied.
    pub fn render_prompt(&self, request: &Request) -> Result<String> {
        self.builder.prompts.render(&Plan::new(request.clone(), &self.generation_config)?.prompt)
    }

    /// Runs one request to its end.
    pub fn generate(&mut self, request: Request) -> Result<Answer> {
        self.stream(request)?.finish()
    }

    /// Runs one request a step at a time, giving its text as it is made.
    pub fn stream(&mut self, request: Request) -> Result<Stream<'_>> {
        let id = self.submit(request)?;
        Ok(Stream::new(self, id))
    }

    /// Checks a request and adds it. It waits while the batch or the cache is full. After an error nothing has changed.
    pub fn submit(&mut self, request: Request) -> Result<RequestId> {
        let (prompt, job, receipt) = self.builder.build(Plan::new(request, &self.generation_config)?)?;
        let id = self.scheduler.submit(prompt, job).map_err(|error| receipt.explain(error))?;
        self.receipts.insert(id, receipt);
        Ok(id)
    }

    /// Moves every running request on by one pass through the model, and returns an event for each that has something
    /// new. A request that fails says so in its last event, and the others go on.
    pub fn step(&mut self) -> Vec<Event> {
        self.advance();
        std::mem::take(&mut self.backlog)
    }

    /// Ends a request now, and returns its last event, with any text that was held back and the answer so far.
    /// Returns `None` if its last event has been given out.
    pub fn cancel(&mut self, id: RequestId) -> Option<Event> {
        self.cancel_later(id);
        self.take_backlog(id)
    }

    /// Whether a request that is submitted now would run without waiting.
    pub fn has_room(&self) -> bool {
        self.scheduler.has_room()
    }

    /// Whether every request has had its last event.
    pub fn is_idle(&self) -> bool {
        self.scheduler.is_empty() && self.backlog.is_empty()
    }

    /// The sequence that leads a running beam search, to show while there is no text.
    pub fn leader(&self, id: RequestId) -> Option<Sequence> {
        self.scheduler.strategy(id)?.leader()
    }

    /// What one request has to show, after a step unless there is something already.
    pub(crate) fn next_event(&mut self, id: RequestId) -> Event {
        if let Some(event) = self.take_backlog(id) {
            return event;
        }
        self.advance();
        self.take_backlog(id).unwrap_or_else(|| Event::empty(id))
    }

    /// Ends a request, and leaves its last event in the backlog.
    pub(crate) fn cancel_later(&mut self, id: RequestId) {
        if let Some(update) = self.scheduler.cancel(id) {
            self.add_to_backlog(update);
        }
    }

    fn advance(&mut self) {
        if !self.scheduler.is_empty() {
            for update in self.scheduler.step() {
                self.add_to_backlog(update);
            }
        }
    }

    /// A request has one event in the backlog at most, which later ones are joined to.
    fn add_to_backlog(&mut self, update: Update) {
        let mut event = self.take_backlog(update.id).unwrap_or_else(|| Event::empty(update.id));
        event.text += &update.text;
        event.tokens.extend(update.tokens);
        event.logprobs.extend(update.logprobs);
        event.top_logprobs.extend(update.top_logprobs);
        if let Some(outcome) = update.outcome {
            event.outcome = self.receipts.remove(&update.id).map(|receipt| receipt.answer(outcome));
        }
        self.backlog.push(event);
    }

    fn take_backlog(&mut self, id: RequestId) -> Option<Event> {
        let index = self.backlog.iter().position(|event| event.id == id)?;
        Some(self.backlog.remove(index))
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("runner", &self.runner)
            .field("requests", &self.scheduler.len())
            .finish_non_exhaustive()
    }
}
