//! The half of an engine that runs the model: prepared requests go in, and events come out.

use std::collections::{BTreeMap, VecDeque};

use decode_core::{Decoder, FinishReason, Output, Scheduler, Sequence};

use crate::build::{AnyModel, Job, Prepared};
use crate::panics::{Contained, contain};
use crate::progress::Transcript;
use crate::{Event, RequestId, Result};

pub(crate) struct Stepper {
    scheduler: Scheduler<Contained<AnyModel>, Box<dyn Job>>,
    started: BTreeMap<RequestId, Started>,
    /// The requests that wait for memory, oldest first. Their strategies are not built yet.
    deferred: VecDeque<Prepared>,
    /// What the started requests may take together.
    pub(crate) memory_limit: usize,
}

struct Started {
    /// The scheduler's name for it.
    ticket: decode_core::RequestId,
    transcript: Transcript,
    bytes: usize,
}

impl Stepper {
    pub(crate) fn new(model: AnyModel, memory_limit: usize) -> Self {
        let scheduler = Scheduler::new(Decoder::new(Contained(model)));
        Self { scheduler, started: BTreeMap::new(), deferred: VecDeque::new(), memory_limit }
    }

    pub(crate) fn batch_size(self, requests: usize) -> Self {
        Self { scheduler: self.scheduler.batch_size(requests), ..self }
    }

    /// After an error nothing has changed.
    pub(crate) fn add(&mut self, request: Prepared) -> Result<()> {
        if self.has_memory_for(&request) {
            return self.start(request);
        }
        self.deferred.push_back(request);
        Ok(())
    }

    /// Moves every running request on, and returns an event for each that has something new, oldest first.
    pub(crate) fn step(&mut self) -> Vec<Event> {
        let mut events = self.start_deferred();
        if self.scheduler.is_empty() {
            return events;
        }
        for update in self.scheduler.step() {
            let Some(outcome) = update.outcome else { continue };
            let id = self.started.iter().find(|(_, started)| started.ticket == update.id).map(|(&id, _)| id);
            events.extend(id.and_then(|id| self.close(id, outcome)));
        }
        let mut failed = Vec::new();
        for (&id, Started { ticket, transcript, .. }) in &mut self.started {
            let Some(job) = self.scheduler.strategy(*ticket) else { continue };
            match contain(|| Ok(transcript.catch_up(&job.sequences()))) {
                Ok(event) => events.extend(event),
                Err(error) => failed.push(Event::failure(id, error)),
            }
        }
        for event in failed {
            self.cancel(event.id);
            events.push(event);
        }
        events.sort_by_key(Event::id);
        events
    }

    /// Ends a request now, and returns its last event.
    pub(crate) fn cancel(&mut self, id: RequestId) -> Option<Event> {
        if let Some(place) = self.deferred.iter().position(|request| request.id == id) {
            return Some(unstarted(self.deferred.remove(place)?, FinishReason::Cancelled));
        }
        let outcome = self.scheduler.cancel(self.started.get(&id)?.ticket)?.outcome?;
        self.close(id, outcome)
    }

    pub(crate) fn clear(&mut self) {
        self.deferred.clear();
        for started in std::mem::take(&mut self.started).into_values() {
            self.scheduler.cancel(started.ticket);
        }
    }

    pub(crate) fn leader(&self, id: RequestId) -> Option<Sequence> {
        self.scheduler.strategy(self.started.get(&id)?.ticket)?.leader()
    }

    pub(crate) fn has_room(&self) -> bool {
        self.deferred.is_empty() && self.scheduler.has_room()
    }

    pub(crate) fn len(&self) -> usize {
        self.started.len() + self.deferred.len()
    }

    pub(crate) fn running(&self) -> usize {
        self.scheduler.running()
    }

    /// The tokens in the KV cache.
    pub(crate) fn held(&self) -> usize {
        self.scheduler.held()
    }

    /// A request may overtake those that wait, but only into memory that none of them will need.
    fn has_memory_for(&self, request: &Prepared) -> bool {
        let taken_after = |id: Option<RequestId>| -> usize {
            self.started.iter().filter(|&(&other, _)| Some(other) > id).map(|(_, started)| started.bytes).sum()
        };
        let fits_beside = |bytes: usize| request.bytes <= self.memory_limit.saturating_sub(bytes);
        let leaves_room = |earlier: &Prepared| fits_beside(earlier.bytes.saturating_add(taken_after(Some(earlier.id))));
        (self.started.is_empty() || fits_beside(taken_after(None))) && self.deferred.iter().all(leaves_room)
    }

    /// Returns the events of those that end without having started.
    fn start_deferred(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for request in std::mem::take(&mut self.deferred) {
            let id = request.id;
            if request.is_out_of_time() {
                events.push(unstarted(request, FinishReason::Time));
            } else if let Err(error) = self.add(request) {
                events.push(Event::failure(id, error));
            }
        }
        events
    }

    fn start(&mut self, request: Prepared) -> Result<()> {
        let Prepared { id, prompt, recipe, receipt, bytes, .. } = request;
        let job = contain(|| recipe.build())?;
        let ticket = self.scheduler.submit(prompt, job).map_err(|error| receipt.explain(error))?;
        self.started.insert(id, Started { ticket, transcript: Transcript::new(id, receipt), bytes });
        Ok(())
    }

    fn close(&mut self, id: RequestId, outcome: decode_core::Result<Output>) -> Option<Event> {
        Some(self.started.remove(&id)?.transcript.close(outcome))
    }
}

/// The last event of a request that ends while it waits for memory.
fn unstarted(request: Prepared, reason: FinishReason) -> Event {
    let output = request.empty_output(reason);
    Transcript::new(request.id, request.receipt).close(Ok(output))
}
