//! An engine on a thread of its own, for any number of other threads.

mod mailbox;
mod worker;

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};

use decode_core::TokenId;

pub use self::mailbox::{Canceller, Receiver};
use self::worker::{Arrival, Counts, Place, Reader, Worker};
use crate::build::Builder;
use crate::error::Blame;
use crate::panics::contain;
use crate::stepper::Stepper;
use crate::{Answer, Encoder, Error, Request, Result};

/// As much as a program's main thread has, on which an engine runs otherwise.
const STACK_BYTES: usize = 8 << 20;

/// An [`Engine`](crate::Engine) that threads share. [`Engine::spawn`](crate::Engine::spawn) makes one, and clones are cheap.
///
/// A request is tokenised, and its grammar compiled, on the thread that submits it. The engine's own thread only steps.
/// It ends once every handle is dropped and every request has ended.
#[derive(Clone)]
pub struct Handle {
    shared: Arc<Shared>,
}

struct Shared {
    builder: Builder,
    runner: String,
    /// How many requests may run or wait.
    places: usize,
    counts: Arc<Counts>,
    /// `None` once it is shut down.
    arrivals: Mutex<Option<mpsc::Sender<Arrival>>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// How busy an engine is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// The requests that take part in steps.
    pub running: usize,
    /// The requests that are being prepared, or wait for room.
    pub waiting: usize,
    /// The tokens in the KV cache, those of finished chats included.
    pub cache_tokens: usize,
    /// The most that the cache holds, if it has a bound.
    pub cache_capacity: Option<usize>,
}

impl Handle {
    pub(crate) fn start(builder: Builder, stepper: Stepper, runner: String, places: usize) -> Result<Self> {
        let counts = Arc::new(Counts::default());
        let (arrivals, inbox) = mpsc::channel();
        let worker = Worker::new(stepper, counts.clone());
        let thread = thread::Builder::new().name("decode-engine".into()).stack_size(STACK_BYTES);
        let thread = thread.spawn(move || worker.run(&inbox)).map_err(|cause| Error::Thread { cause })?;
        let (arrivals, thread) = (Mutex::new(Some(arrivals)), Mutex::new(Some(thread)));
        Ok(Self { shared: Arc::new(Shared { builder, runner, places, counts, arrivals, thread }) })
    }

    /// Checks and prepares a request on this thread, which can take a while for a long prompt or a new grammar, and
    /// queues it. If the queue is full, that is [`Error::Busy`] at once.
    pub fn submit(&self, request: Request) -> Result<Receiver> {
        let Shared { builder, counts, places, arrivals, .. } = &*self.shared;
        if lock(arrivals).is_none() {
            return Err(Error::Stopped);
        }
        let busy = || Error::Busy { waiting: self.load().waiting };
        let place = Place::take(counts, *places).ok_or_else(busy)?;
        let request = builder.prepare(request)?;
        let place = place.fill(request.idle_bytes, builder.memory_limit).ok_or_else(busy)?;
        let (sender, receiver) = mailbox::channel(request.id);
        let arrival = Arrival { request, reader: Reader { place, sender } };
        lock(arrivals).as_ref().and_then(|arrivals| arrivals.send(arrival).ok()).ok_or(Error::Stopped)?;
        Ok(receiver)
    }

    /// Runs one request to its end.
    pub fn generate(&self, request: Request) -> Result<Answer> {
        self.submit(request)?.finish()
    }

    /// The tokens of a text, in which a special token's name is that token. `add_special_tokens` adds those that the
    /// tokenizer puts around a prompt, such as BOS. A text of over 1 MiB must fit the context.
    pub fn tokenize(&self, text: &str, add_special_tokens: bool) -> Result<Vec<TokenId>> {
        contain(|| self.shared.builder.prompts.tokenize(text, add_special_tokens))
    }

    /// The text of some tokens. An id outside the vocabulary is an error.
    pub fn detokenize(&self, tokens: &[TokenId], skip_special_tokens: bool) -> Result<String> {
        self.shared.builder.limits.check_tokens(tokens).blame("tokens")?;
        Ok(self.tokenizer().decode(tokens, skip_special_tokens))
    }

    /// The prompt of a request as the model would see it, with the chat template applied.
    pub fn render(&self, request: &Request) -> Result<String> {
        self.shared.builder.render(request)
    }

    /// The same prompt as tokens.
    pub fn prompt_tokens(&self, request: &Request) -> Result<Vec<TokenId>> {
        self.shared.builder.prompt_tokens(request)
    }

    /// The most tokens that a prompt and its answer can have together.
    pub fn context(&self) -> usize {
        self.shared.builder.prompts.room()
    }

    /// The tokenizer, which also finds tokens by name.
    pub fn tokenizer(&self) -> &Arc<dyn Encoder> {
        self.shared.builder.tokenizer()
    }

    /// What the model runs on, in words.
    pub fn runner(&self) -> &str {
        &self.shared.runner
    }

    /// How busy the engine was at its last step. This never waits for a step.
    pub fn load(&self) -> Load {
        let Shared { counts, builder, .. } = &*self.shared;
        let running = counts.running.load(Ordering::SeqCst);
        Load {
            running,
            waiting: counts.accepted.load(Ordering::SeqCst).saturating_sub(running),
            cache_tokens: counts.cache_tokens.load(Ordering::SeqCst),
            cache_capacity: Some(builder.limits.capacity).filter(|&capacity| capacity < usize::MAX),
        }
    }

    /// Whether it takes requests, which it does until it is shut down.
    pub fn is_open(&self) -> bool {
        // The thread's lock is held only while a shutdown waits.
        let is_alive = |thread: &Option<JoinHandle<()>>| thread.as_ref().is_some_and(|thread| !thread.is_finished());
        let has_inbox = lock(&self.shared.arrivals).is_some();
        has_inbox && self.shared.thread.try_lock().map_or(true, |thread| is_alive(&thread))
    }

    /// Ends every request that has been submitted, before the next step. Each reader gets the answer so far.
    pub fn cancel_all(&self) {
        self.shared.counts.cancel_below.fetch_max(self.shared.builder.next_id().0, Ordering::SeqCst);
    }

    /// Refuses new requests, waits until the others have ended, and frees the model. To hurry them, call
    /// [`cancel_all`](Self::cancel_all) before, or meanwhile from another thread.
    pub fn shutdown(&self) {
        lock(&self.shared.arrivals).take();
        let mut thread = lock(&self.shared.thread);
        if let Some(thread) = thread.take() {
            // If it panicked, its readers have been told.
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("runner", &self.runner()).field("load", &self.load()).finish_non_exhaustive()
    }
}

/// For state that is whole after every statement, so that a panic elsewhere leaves it usable.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
