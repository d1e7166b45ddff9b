use super::queue::{Queue, WhenFull};
use super::{Decoder, Prompt, RequestId, Update};
use crate::{Model, Output, Result, Strategy, TokenId};

/// Requests that share each call to the model, as one forest. They can join and leave between steps.
///
/// It borrows its decoder and runs every request at once. A [`Scheduler`](super::Scheduler) owns one, and lets requests
/// wait.
///
/// ```
/// # use decode_core::{Decoder, FnModel, Greedy, Plain, Stopper};
/// # let mut decoder = Decoder::new(FnModel::new(2, |_| Ok(vec![0.0, 1.0])));
/// let mut batch = decoder.batch();
/// batch.submit(&[0], Plain::new(Greedy, Stopper::new(3)))?;
/// let short = batch.submit(&[1, 0], Plain::new(Greedy, Stopper::new(1)))?;
/// let mut ended = Vec::new();
/// while !batch.is_empty() {
///     ended.extend(batch.step());
/// }
/// assert_eq!(ended[0].0, short);
/// # Ok::<(), decode_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Batch<'d, M: Model, S: Strategy> {
    decoder: &'d mut Decoder<M>,
    queue: Queue<S>,
}

impl<'d, M: Model, S: Strategy> Batch<'d, M, S> {
    pub(super) fn new(decoder: &'d mut Decoder<M>) -> Self {
        Self { decoder, queue: Queue::new(WhenFull::Fail) }
    }

    /// Checks a request and adds it. The model does not run until the next step.
    pub fn submit(&mut self, prompt: &[TokenId], strategy: S) -> Result<RequestId> {
        self.queue.submit(self.decoder, Prompt::new(prompt), strategy)
    }

    /// Abandons a running request. Returns false if there is none with this id.
    pub fn cancel(&mut self, id: RequestId) -> bool {
        self.queue.remove(self.decoder, id).is_some()
    }

    /// Ends a running request now, and returns its answer so far. Returns `None` if there is none with this id.
    pub fn cancel_with_answer(&mut self, id: RequestId) -> Option<Result<Output>> {
        self.queue.remove(self.decoder, id)?.cancel().outcome
    }

    /// The strategy of a running request, to see what it has [committed](Strategy::committed).
    pub fn strategy(&self, id: RequestId) -> Option<&S> {
        self.queue.strategy(id)
    }

    /// The number of running requests.
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Whether no request is running.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Moves every request on by one pass through the model, and returns those that ended.
    ///
    /// A strategy's error ends its own request, and the model's error ends all. If the cache cannot hold them all,
    /// the newest ends with an [out-of-room](crate::Error::is_out_of_room) error, and can be submitted again later.
    pub fn step(&mut self) -> Vec<(RequestId, Result<Output>)> {
        self.updates().into_iter().filter_map(|update| Some((update.id, update.outcome?))).collect()
    }

    pub(super) fn updates(&mut self) -> Vec<Update> {
        self.queue.step(self.decoder)
    }
}

impl<M: Model, S: Strategy> Drop for Batch<'_, M, S> {
    fn drop(&mut self) {
        self.queue.clear(self.decoder);
    }
}
