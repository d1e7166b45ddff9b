use super::queue::Queue;
use super::{Decoder, Prompt, RequestId};
use crate::{Error, Model, Output, Result, Strategy, TokenId};

/// One running request, as an iterator over its text. Each item is one pass through the model, and may be empty.
///
/// A strategy that commits nothing on the way, such as beam search, gives its best text with the last item.
#[derive(Debug)]
pub struct Stream<'d, M: Model, S: Strategy> {
    decoder: &'d mut Decoder<M>,
    queue: Queue<S>,
    id: RequestId,
    outcome: Option<Result<Output>>,
}

impl<'d, M: Model, S: Strategy> Stream<'d, M, S> {
    pub(super) fn new(decoder: &'d mut Decoder<M>, prompt: &[TokenId], strategy: S) -> Result<Self> {
        let mut queue = Queue::new();
        let id = queue.submit(decoder, Prompt::new(prompt), strategy)?;
        Ok(Self { decoder, queue, id, outcome: None })
    }

    /// The strategy, while the request runs.
    pub fn strategy(&self) -> Option<&S> {
        self.queue.strategy(self.id)
    }

    /// Ends the request now and returns its answer so far, whose text includes any that was held back.
    pub fn cancel(mut self) -> Result<Output> {
        let outcome = self.outcome.take().or_else(|| self.queue.cancel(self.decoder, self.id)?.outcome);
        outcome.unwrap_or(Err(Error::Finished))
    }

    /// Runs what is left of the request and returns its whole answer.
    pub fn finish(mut self) -> Result<Output> {
        while self.next().is_some() {}
        self.outcome.take().unwrap_or(Err(Error::Finished))
    }
}

impl<M: Model, S: Strategy> Iterator for Stream<'_, M, S> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.outcome.is_some() {
            return None;
        }
        let Some(update) = self.queue.step(self.decoder).pop() else { return Some(Ok(String::new())) };
        self.outcome = update.outcome;
        match &self.outcome {
            Some(Err(error)) => Some(Err(error.clone())),
            _ => Some(Ok(update.text)),
        }
    }
}

impl<M: Model, S: Strategy> Drop for Stream<'_, M, S> {
    fn drop(&mut self) {
        self.queue.clear(self.decoder);
    }
}
