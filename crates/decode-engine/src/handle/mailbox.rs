//! The channel from the engine's thread to one reader. It holds one event, which later ones are joined to, so the sender
//! never waits and a reader that stops costs no more than its answer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::lock;
use crate::event::answer_of;
use crate::{Answer, Error, Event, RequestId, Result};

#[derive(Debug, Default)]
struct Mailbox {
    state: Mutex<State>,
    changed: Condvar,
    is_cancelled: AtomicBool,
}

#[derive(Debug, Default)]
struct State {
    unread: Option<Event>,
    /// Whether the last event has been sent.
    is_closed: bool,
    waker: Option<Waker>,
}

impl State {
    fn is_pending(&mut self) -> bool {
        self.unread.is_none() && !self.is_closed
    }

    fn take(&mut self) -> Poll<Option<Result<Event>>> {
        if self.is_pending() {
            return Poll::Pending;
        }
        Poll::Ready(self.unread.take().map(Event::checked))
    }
}

pub(super) fn channel(id: RequestId) -> (Sender, Receiver) {
    let mailbox = Arc::new(Mailbox::default());
    (Sender { id, mailbox: mailbox.clone() }, Receiver { id, mailbox })
}

pub(super) struct Sender {
    id: RequestId,
    mailbox: Arc<Mailbox>,
}

impl Sender {
    pub(super) fn is_cancelled(&self) -> bool {
        self.mailbox.is_cancelled.load(Ordering::Relaxed)
    }

    pub(super) fn send(&self, event: Event) {
        let mut state = lock(&self.mailbox.state);
        if state.is_closed {
            return;
        }
        state.is_closed = event.outcome.is_some();
        match &mut state.unread {
            Some(unread) => unread.append(event),
            None => state.unread = Some(event),
        }
        let waker = state.waker.take();
        drop(state);
        self.mailbox.changed.notify_all();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

/// No reader is left waiting, whatever becomes of the engine's thread.
impl Drop for Sender {
    fn drop(&mut self) {
        self.send(Event::failure(self.id, Error::Stopped));
    }
}

/// The events of one request of a [`Handle`](crate::Handle). Dropping it cancels the request before the next step.
///
/// Every event holds something new, and the last has the answer or is an error. After that there are no more. The
/// request does not wait for its reader: events that are not read in time are joined into one.
#[derive(Debug)]
pub struct Receiver {
    id: RequestId,
    mailbox: Arc<Mailbox>,
}

impl Receiver {
    /// The request.
    pub fn id(&self) -> RequestId {
        self.id
    }

    /// Waits for the next event.
    pub fn recv(&self) -> Option<Result<Event>> {
        let waited = self.mailbox.changed.wait_while(self.state(), State::is_pending);
        waited.unwrap_or_else(PoisonError::into_inner).unread.take().map(Event::checked)
    }

    /// Waits for the next event, and is pending if there is none in time.
    pub fn recv_timeout(&self, timeout: Duration) -> Poll<Option<Result<Event>>> {
        let waited = self.mailbox.changed.wait_timeout_while(self.state(), timeout, State::is_pending);
        waited.unwrap_or_else(PoisonError::into_inner).0.take()
    }

    /// Takes the next event, for any async runtime. If there is none yet, the waker of the latest call is woken for it.
    pub fn poll_recv(&self, context: &mut Context<'_>) -> Poll<Option<Result<Event>>> {
        let mut state = self.state();
        let polled = state.take();
        if polled.is_pending() {
            state.waker = Some(context.waker().clone());
        }
        polled
    }

    /// Ends the request before the next step. Its last event has the answer so far.
    pub fn cancel(&self) {
        self.canceller().cancel();
    }

    /// A way for another thread to [`cancel`](Self::cancel).
    pub fn canceller(&self) -> Canceller {
        Canceller(self.mailbox.clone())
    }

    /// Waits for the answer. That is an error if the last event has been taken.
    pub fn finish(self) -> Result<Answer> {
        answer_of(self)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.mailbox.state)
    }
}

impl Iterator for Receiver {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        self.recv()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.cancel();
    }
}

/// Cancels one request from any thread. Dropping it does nothing.
#[derive(Clone, Debug)]
pub struct Canceller(Arc<Mailbox>);

impl Canceller {
    /// As [`Receiver::cancel`]. It does nothing once the request has ended.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }
}
