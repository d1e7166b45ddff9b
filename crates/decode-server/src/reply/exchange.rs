//! Follows the requests of one body to their end. Dropping it cancels them.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::future::{poll_fn, ready};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderName, Response as Http};
use axum::response::{IntoResponse, Response};
use decode_engine::{Answer, Delta, Error, Event, Receiver};
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::blocks::Transcript;
use super::{Events, Outcome, Progress, Protocol};
use crate::app::aside;
use crate::fault::Result;
use crate::log::Visit;

/// Proxies and clients give up on a stream that is silent through a long prompt or a long wait.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Marks a response whose request has not ended yet.
#[derive(Clone, Copy)]
pub(crate) struct Streaming;

pub(super) struct Exchange<P> {
    protocol: P,
    visit: Arc<Visit>,
    /// One for each prompt that has no answer yet. They run together, and are read in turn.
    receivers: VecDeque<Receiver>,
    /// How many choices each prompt has.
    sequences: usize,
    transcripts: BTreeMap<usize, Transcript>,
    answers: Vec<Answer>,
}

impl<P: Protocol> Exchange<P> {
    pub(super) fn new(protocol: P, visit: Arc<Visit>, receivers: VecDeque<Receiver>, sequences: usize) -> Self {
        Self { protocol, visit, receivers, sequences, transcripts: BTreeMap::new(), answers: Vec::new() }
    }

    pub(super) async fn whole(mut self) -> Result<Response> {
        while let Some(receiver) = self.receivers.front() {
            let event = next_event(receiver).await?;
            self.take(event, None);
        }
        aside(move || Ok(self.conclude(|protocol, outcome| protocol.whole(outcome)))).await
    }

    pub(super) fn stream(mut self) -> Response {
        let mut opening = Events::default();
        self.protocol.open(&mut opening);
        let rest = stream::unfold(Some(self), async |exchange| Some(exchange?.next_events().await));
        let chunks = stream::once(ready(opening)).chain(rest).map(|events| Ok::<_, Infallible>(events.0));
        let mut response = Http::new(Body::from_stream(chunks));
        response.extensions_mut().insert(Streaming);
        // The last of these keeps nginx from gathering the events.
        let unbuffered = HeaderName::from_static("x-accel-buffering");
        ([(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache"), (unbuffered, "no")], response)
            .into_response()
    }

    /// What to write next, and itself unless that is the end.
    async fn next_events(mut self) -> (Events, Option<Self>) {
        let (mut events, deadline) = (Events::default(), Instant::now() + KEEP_ALIVE);
        while events.0.is_empty() {
            let Some(receiver) = self.receivers.front() else { return (self.last_events().await, None) };
            match timeout_at(deadline, next_event(receiver)).await {
                Ok(Ok(event)) => self.take(event, Some(&mut events)),
                Ok(Err(fault)) => {
                    self.visit.entry().outcome = fault.code;
                    self.protocol.fail(&fault, &mut events);
                    return (events, None);
                }
                Err(_) => events.keep_alive(),
            }
        }
        (events, Some(self))
    }

    async fn last_events(self) -> Events {
        let visit = self.visit.clone();
        let closed = aside(move || {
            let mut events = Events::default();
            self.conclude(|protocol, outcome| protocol.close(outcome, &mut events));
            Ok(events)
        });
        let closed = closed.await;
        visit.entry().outcome = closed.as_ref().map_or_else(|fault| fault.code, |_| "ok");
        closed.unwrap_or_default()
    }

    fn take(&mut self, event: Event, mut events: Option<&mut Events>) {
        let (first, count) = (self.answers.len() * self.sequences, self.sequences);
        let mut add = |index, delta: &Delta, is_last| {
            let blocks = &self.transcripts.entry(index).or_default().add(&delta.parts, is_last);
            if let Some(events) = &mut events {
                self.protocol.advance(&Progress { index, delta, blocks }, events);
            }
        };
        for delta in event.deltas().iter().filter(|delta| delta.index < count) {
            self.visit.count_generated(delta.tokens.len());
            add(first + delta.index, delta, false);
        }
        if let Some(Ok(answer)) = event.into_outcome() {
            for index in 0..answer.sequences.len().min(count) {
                add(first + index, &Delta::default(), true);
            }
            self.answers.push(answer);
            self.receivers.pop_front();
        }
    }

    fn conclude<T>(self, write: impl FnOnce(&mut P, &Outcome) -> T) -> T {
        let Self { mut protocol, visit, sequences, transcripts, answers, .. } = self;
        let outcome = Outcome::new(&visit.app.engine, answers, sequences, transcripts);
        outcome.record(&mut visit.entry());
        write(&mut protocol, &outcome)
    }
}

async fn next_event(receiver: &Receiver) -> Result<Event> {
    Ok(poll_fn(|context| receiver.poll_recv(context)).await.unwrap_or(Err(Error::Stopped))?)
}
