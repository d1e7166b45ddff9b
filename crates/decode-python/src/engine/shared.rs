//! One engine for any number of streams and threads. Whoever wants an event runs the next step for all.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use decode_engine::{Engine, Event, Request, RequestId};

use crate::threads::lock;

pub(super) struct SharedEngine {
    running: Mutex<Running>,
    /// Requests whose streams were dropped, to be cancelled before the next step. Dropping must not wait for a step.
    abandoned: Mutex<Vec<RequestId>>,
}

struct Running {
    engine: Engine,
    unread: HashMap<RequestId, VecDeque<Event>>,
}

impl SharedEngine {
    pub(super) fn new(engine: Engine) -> Arc<Self> {
        Arc::new(Self { running: Mutex::new(Running { engine, unread: HashMap::new() }), abandoned: Mutex::default() })
    }

    pub(super) fn submit(self: Arc<Self>, request: Request) -> decode_engine::Result<Ticket> {
        let id = self.running().engine.submit(request)?;
        Ok(Ticket { shared: self, id })
    }

    fn running(&self) -> MutexGuard<'_, Running> {
        let mut running = lock(&self.running);
        let abandoned = std::mem::take(&mut *lock(&self.abandoned));
        for id in abandoned {
            running.engine.cancel(id);
            running.unread.remove(&id);
        }
        running
    }
}

impl Running {
    fn deliver(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.unread.entry(event.id()).or_default().push_back(event);
        }
    }

    fn take(&mut self, id: RequestId) -> Option<Event> {
        self.unread.get_mut(&id)?.pop_front()
    }
}

/// A submitted request. Dropping it cancels the request.
pub(super) struct Ticket {
    shared: Arc<SharedEngine>,
    id: RequestId,
}

impl Ticket {
    /// The request's next event, after one step at most.
    pub(super) fn poll(&self) -> Option<Event> {
        let mut running = self.shared.running();
        if let Some(event) = running.take(self.id) {
            return Some(event);
        }
        let events = running.engine.step();
        running.deliver(events);
        running.take(self.id)
    }

    pub(super) fn cancel(&self) {
        let mut running = self.shared.running();
        let last = running.engine.cancel(self.id);
        running.deliver(last);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.shared.abandoned).push(self.id);
    }
}
