use std::fmt;
use std::path::Path;
use std::sync::Arc;

use decode_checkpoint::Encoder;
use decode_core::{Model, Sequence, TokenId, Vocabulary};
use ngram_cache::DraftCache;
use serde_json::{Map, Value};
use spec_sampler::DraftModel;

use crate::build::{AnyModel, Builder};
use crate::stepper::Stepper;
use crate::{Answer, Error, Event, Handle, LoadOptions, Request, RequestId, Result, Stream, load};

/// On a CPU, more rows than this in a call soon cost as much each as they would alone.
const DEFAULT_BATCH_SIZE: usize = 8;
/// Enough for a burst. A longer wait is better refused, so that the client can go elsewhere.
const DEFAULT_QUEUE_SIZE: usize = 256;

/// A model, its tokenizer, and the requests that run on it.
///
/// [`stream`](Self::stream) and [`generate`](Self::generate) run one request. For several at once, [`submit`](Self::submit)
/// them and call [`step`](Self::step) until the engine [is idle](Self::is_idle). To share it between threads,
/// [`spawn`](Self::spawn) it.
pub struct Engine {
    builder: Builder,
    stepper: Stepper,
    runner: String,
    batch_size: usize,
    queue_size: usize,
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
        // Both models come first, since the memory for requests is a share of what they leave.
        let (loaded, draft) = load::models(model.as_ref(), options)?;
        let mut engine = Self::from_boxed(loaded.model, loaded.tokenizer, &loaded.end_tokens);
        engine.builder.set_generation_config(loaded.generation_config);
        engine.builder.prompts.has_longer_context = loaded.has_longer_context;
        engine.runner = loaded.runner;
        match draft {
            Some(draft) => {
                let with_draft = engine.draft_model(draft.model, &*draft.tokenizer);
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
        let builder = Builder::new(tokenizer, end_tokens, model.limits());
        let engine = Self {
            stepper: Stepper::new(model, builder.memory_limit),
            builder,
            runner: "a model of the caller's".into(),
            batch_size: DEFAULT_BATCH_SIZE,
            queue_size: DEFAULT_QUEUE_SIZE,
            backlog: Vec::new(),
        };
        engine.batch_size(DEFAULT_BATCH_SIZE)
    }

    /// Runs at most this many requests together. The default is 8.
    #[must_use]
    pub fn batch_size(self, requests: usize) -> Self {
        Self { stepper: self.stepper.batch_size(requests), batch_size: requests.max(1), ..self }
    }

    /// Lets a [`Handle`] take this many requests beyond a full batch, before it is [busy](Error::Busy). The default is 256.
    #[must_use]
    pub fn queue_size(self, requests: usize) -> Self {
        Self { queue_size: requests, ..self }
    }

    /// Bounds the memory of all running requests, beside the KV cache. A request waits until the most that it can need
    /// is free, and is refused if that is more than `bytes`. The default is a fifth of the memory that is free at the
    /// start, or 1 GiB without the feature `cpu`.
    #[must_use]
    pub fn request_memory(mut self, bytes: usize) -> Self {
        self.builder.memory_limit = bytes;
        self.builder.prompts.memory_limit = bytes;
        self.stepper.memory_limit = bytes;
        self
    }

    /// Sets the model's generation config. Its bans hold by default, and `generation_config: "model"` takes the rest.
    /// [`open`](Self::open) reads it from the model's files.
    #[must_use]
    pub fn generation_config(mut self, generation_config: Map<String, Value>) -> Self {
        self.builder.set_generation_config(generation_config);
        self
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

    /// Moves the engine to a thread of its own. Any request that it still has is cancelled.
    pub fn spawn(mut self) -> Result<Handle> {
        self.stepper.clear();
        Handle::start(self.builder, self.stepper, self.runner, self.batch_size.saturating_add(self.queue_size))
    }

    /// The most tokens that a prompt and its answer can have together.
    pub fn context(&self) -> usize {
        self.builder.prompts.room()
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
        self.builder.render(request)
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
        let request = self.builder.prepare(request)?;
        let id = request.id;
        self.stepper.add(request)?;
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
        self.stepper.has_room()
    }

    /// Whether every request has had its last event.
    pub fn is_idle(&self) -> bool {
        self.stepper.len() == 0 && self.backlog.is_empty()
    }

    /// The sequence that leads a running beam search, to show while there is no text.
    pub fn leader(&self, id: RequestId) -> Option<Sequence> {
        self.stepper.leader(id)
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
        if let Some(event) = self.stepper.cancel(id) {
            self.add_to_backlog(event);
        }
    }

    fn advance(&mut self) {
        for event in self.stepper.step() {
            self.add_to_backlog(event);
        }
    }

    /// A request has one event in the backlog at most, which later ones are joined to.
    fn add_to_backlog(&mut self, event: Event) {
        match self.backlog.iter_mut().find(|earlier| earlier.id == event.id) {
            Some(earlier) => earlier.append(event),
            None => self.backlog.push(event),
        }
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
            .field("requests", &self.stepper.len())
            .finish_non_exhaustive()
    }
}
