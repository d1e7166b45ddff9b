use super::queue::Queue;
use super::{Decoder, Prompt, RequestId, Update};
use crate::{Model, Result, Strategy};

/// Owns a [`Decoder`] and runs any number of requests on it, sharing each call to the model.
///
/// Requests run in the order they came, and wait while the batch is full. When the cache cannot hold all that run, the
/// newest is paused until another ends, and then goes on where it was. Only a request that does not fit by itself fails.
///
/// Ended sequences stay in the cache for later prompts until room runs out, or there are more than the model's
/// [`remembered`](crate::Limits#structfield.remembered). The least recently used goes first. A model that states
/// neither that nor a capacity keeps 8.
///
/// Beside running answers, a prompt is evaluated in chunks that take no longer than 250 ms or 5 plain steps.
///
/// ```
/// # use decode_core::{Decoder, FnModel, Greedy, Plain, Prompt, Scheduler, Stopper};
/// # let decoder = Decoder::new(FnModel::new(2, |_| Ok(vec![0.0, 1.0])));
/// let mut scheduler = Scheduler::new(decoder);
/// scheduler.submit(Prompt::new([0]), Plain::new(Greedy, Stopper::new(3)))?;
/// let mut tokens = Vec::new();
/// while !scheduler.is_empty() {
///     tokens.extend(scheduler.step().into_iter().flat_map(|update| update.tokens));
/// }
/// assert_eq!(tokens, [1, 1, 1]);
/// # Ok::<(), decode_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Scheduler<M, S> {
    decoder: Decoder<M>,
    queue: Queue<S>,
}

impl<M: Model, S: Strategy> Scheduler<M, S> {
    /// A scheduler with no requests. For a mix of strategies, let `S` be `Box<dyn Strategy>`.
    pub fn new(mut decoder: Decoder<M>) -> Self {
        decoder.remembered.keep_all_that_fit(decoder.limits);
        Self { decoder, queue: Queue::new() }
    }

    /// Runs at most this many requests together, and at least one. By default there is no limit.
    #[must_use]
    pub fn batch_size(mut self, requests: usize) -> Self {
        self.queue.batch_size = requests.max(1);
        self
    }

    /// Sets how many sequences the decoder [remembers](Decoder::remember).
    #[must_use]
    pub fn remember(self, sequences: usize) -> Self {
        Self { decoder: self.decoder.remember(sequences), ..self }
    }

    /// Checks a request and adds it. The model does not run until the next step.
    pub fn submit(&mut self, prompt: Prompt, strategy: S) -> Result<RequestId> {
        self.queue.submit(&self.decoder, prompt, strategy)
    }

    /// Moves every running request on by one pass through the model. Returns an update for each request that has
    /// something new or has ended, oldest first.
    ///
    /// A strategy's error ends its own request, and the model's error ends all that are running.
    pub fn step(&mut self) -> Vec<Update> {
        self.queue.step(&mut self.decoder)
    }

    /// Ends a request now. Its last update has the answer so far. Returns `None` if there is no request with this id.
    pub fn cancel(&mut self, id: RequestId) -> Option<Update> {
        self.queue.cancel(&mut self.decoder, id)
    }

    /// The strategy of a request that has not ended.
    pub fn strategy(&self, id: RequestId) -> Option<&S> {
        self.queue.strategy(id)
    }

    /// Whether a request that is submitted now would run without waiting.
    pub fn has_room(&self) -> bool {
        self.queue.has_room()
    }

    /// The number of requests that are running or waiting.
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// The number of requests that take part in the next step.
    pub fn running(&self) -> usize {
        self.queue.in_batch()
    }

    /// The number of requests that wait for room in the batch or the cache.
    pub fn waiting(&self) -> usize {
        self.len() - self.running()
    }

    /// The number of nodes in the model's cache, those of ended sequences included.
    pub fn held(&self) -> usize {
        self.decoder.held.len()
    }

    /// The model.
    pub fn model(&self) -> &M {
        self.decoder.model()
    }

    /// Whether no request is running or waiting.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
