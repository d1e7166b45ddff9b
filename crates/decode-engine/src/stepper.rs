//! The half of an engine that runs the model: prepared requests go in, and events come out.

use std::collections::{BTreeMap, VecDeque};

use decode_core::{Decoder, Output, Scheduler, Sequence};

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
        if self.deferred.is_empty() && self.has_memory_for(&request) {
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
            let request = self.deferred.remove(place)?;
            let output = request.cancelled_output();
            return Some(Transcript::new(id, request.receipt).close(Ok(output)));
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

    fn has_memory_for(&self, request: &Prepared) -> bool {
        let taken: usize = self.started.values().map(|started| started.bytes).sum();
        self.started.is_empty() || request.bytes <= self.memory_limit.saturating_sub(taken)
    }

    /// Returns the events of those that fail to start.
    fn start_deferred(&mut self) -> Vec<Event> {
        let mut failures = Vec::new();
        while self.deferred.front().is_some_and(|request| self.has_memory_for(request))
            && let Some(request) = self.deferred.pop_front()
        {
            let id = request.id;
            failures.extend(self.start(request).err().map(|error| Event::failure(id, error)));
        }
        failures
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
