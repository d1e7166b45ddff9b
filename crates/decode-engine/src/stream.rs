use crate::event::answer_of;
use crate::{Answer, Engine, Event, RequestId, Result};

/// One request, as an iterator over its events. Each is one pass through the model, and may hold nothing new.
///
/// Dropping it cancels the request. Other requests of the engine move on meanwhile, and their events are kept for the
/// next [`Engine::step`].
#[derive(Debug)]
pub struct Stream<'e> {
    engine: &'e mut Engine,
    /// `None` once the last event is out.
    running: Option<RequestId>,
}

impl<'e> Stream<'e> {
    pub(crate) fn new(engine: &'e mut Engine, id: RequestId) -> Self {
        Self { engine, running: Some(id) }
    }

    /// Ends the request now. The next event is its last, with any text that was held back and the answer so far.
    pub fn cancel(&mut self) {
        if let Some(id) = self.running {
            self.engine.cancel_later(id);
        }
    }

    /// Runs what is left of the request and returns its answer. That is an error if the last event has been taken.
    pub fn finish(self) -> Result<Answer> {
        answer_of(self)
    }
}

impl Iterator for Stream<'_> {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        let event = self.engine.next_event(self.running?);
        if event.outcome.is_some() {
            self.running = None;
        }
        Some(event.checked())
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        self.cancel();
        // Takes the last event, which the engine would otherwise keep for its next step.
        self.next();
    }
}
