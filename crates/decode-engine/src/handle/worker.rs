//! The engine's thread, and the counts that it shares with its handles.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use super::mailbox::Sender;
use crate::build::Prepared;
use crate::stepper::Stepper;
use crate::{Event, RequestId};

#[derive(Default)]
pub(super) struct Counts {
    /// The requests that hold a [`Place`].
    pub(super) accepted: AtomicUsize,
    /// The memory that those take even while they wait.
    idle_bytes: AtomicUsize,
    pub(super) running: AtomicUsize,
    pub(super) cache_tokens: AtomicUsize,
    /// The requests with a lower id are to be cancelled.
    pub(super) cancel_below: AtomicU64,
}

/// A request's place in the batch or the queue, from before it is prepared until it ends.
pub(super) struct Place {
    counts: Arc<Counts>,
    idle_bytes: usize,
}

impl Place {
    /// Returns `None` if `limit` places are taken.
    pub(super) fn take(counts: &Arc<Counts>, limit: usize) -> Option<Self> {
        let mut taken = counts.accepted.load(Ordering::SeqCst);
        while taken < limit {
            match counts.accepted.compare_exchange(taken, taken + 1, Ordering::SeqCst, Ordering::SeqCst) {
                Ok(_) => return Some(Self { counts: counts.clone(), idle_bytes: 0 }),
                Err(now) => taken = now,
            }
        }
        None
    }

    /// Adds the memory of the prepared request. Returns `None` if all places together would then take over `limit`.
    pub(super) fn fill(mut self, idle_bytes: usize, limit: usize) -> Option<Self> {
        self.idle_bytes = idle_bytes;
        let taken = self.counts.idle_bytes.fetch_add(idle_bytes, Ordering::SeqCst);
        (taken.saturating_add(idle_bytes) <= limit).then_some(self)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.counts.idle_bytes.fetch_sub(self.idle_bytes, Ordering::SeqCst);
        self.counts.accepted.fetch_sub(1, Ordering::SeqCst);
    }
}

pub(super) struct Arrival {
    pub(super) request: Prepared,
    pub(super) reader: Reader,
}

pub(super) struct Reader {
    pub(super) place: Place,
    pub(super) sender: Sender,
}

pub(super) struct Worker {
    stepper: Stepper,
    counts: Arc<Counts>,
    readers: BTreeMap<RequestId, Reader>,
}

impl Worker {
    pub(super) fn new(stepper: Stepper, counts: Arc<Counts>) -> Self {
        Self { stepper, counts, readers: BTreeMap::new() }
    }

    /// Runs until no more requests can arrive, and all have ended.
    pub(super) fn run(mut self, arrivals: &mpsc::Receiver<Arrival>) {
        while let Ok(first) = arrivals.recv() {
            self.add(first);
            while !self.readers.is_empty() {
                // A flood of requests that fail at once must not keep the others from their step.
                let waiting = self.counts.accepted.load(Ordering::SeqCst);
                arrivals.try_iter().take(waiting).for_each(|arrival| self.add(arrival));
                let cancelled = self.cancel();
                self.deliver(cancelled);
                let events = self.stepper.step();
                self.deliver(events);
            }
        }
    }

    fn add(&mut self, Arrival { request, reader }: Arrival) {
        let id = request.id;
        self.readers.insert(id, reader);
        if let Err(error) = self.stepper.add(request) {
            self.deliver(vec![Event::failure(id, error)]);
        }
    }

    fn cancel(&mut self) -> Vec<Event> {
        let below = RequestId(self.counts.cancel_below.load(Ordering::SeqCst));
        let cancelled = self.readers.iter().filter(|&(&id, reader)| id < below || reader.sender.is_cancelled());
        cancelled.filter_map(|(&id, _)| self.stepper.cancel(id)).collect()
    }

    /// The counts come first, so that a reader who has an answer finds its place free.
    fn deliver(&mut self, events: Vec<Event>) {
        self.counts.running.store(self.stepper.running(), Ordering::SeqCst);
        self.counts.cache_tokens.store(self.stepper.held(), Ordering::SeqCst);
        for event in events {
            if event.outcome.is_none() {
                if let Some(reader) = self.readers.get(&event.id) {
                    reader.sender.send(event);
                }
            } else if let Some(Reader { place, sender }) = self.readers.remove(&event.id) {
                drop(place);
                sender.send(event);
            }
        }
    }
}
