use std::sync::Arc;

use decode_core::TokenId;
use pyo3::prelude::*;

use super::shared::Ticket;
use crate::errors::value_error;
use crate::threads::interruptible;

/// One request, as an iterator over its events. Dropping it cancels the request.
#[pyclass(module = "decode_llm")]
pub(crate) struct Stream {
    /// `None` once the last event is out, or the wait for one was interrupted.
    ticket: Option<Arc<Ticket>>,
    has_had_event: bool,
}

#[pymethods]
impl Stream {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    pub(super) fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Event>> {
        let Some(ticket) = self.ticket.take() else { return Ok(None) };
        let event = self.wait(py, &ticket)?;
        if let Some(error) = event.error() {
            return Err(value_error(error));
        }
        if event.answer().is_none() {
            self.ticket = Some(ticket);
        }
        Event::new(py, &event).map(Some)
    }

    fn cancel(&self, py: Python<'_>) -> PyResult<()> {
        let Some(ticket) = self.ticket.clone() else { return Ok(()) };
        interruptible(py, move || ticket.cancel())
    }
}

impl Stream {
    pub(super) fn new(ticket: Ticket) -> Self {
        Self { ticket: Some(Arc::new(ticket)), has_had_event: false }
    }

    fn wait(&mut self, py: Python<'_>, ticket: &Arc<Ticket>) -> PyResult<decode_engine::Event> {
        loop {
            py.check_signals()?;
            // A step through a prompt can take many seconds. Later ones are too short to be worth a thread.
            let polled = if self.has_had_event {
                py.detach(|| ticket.poll())
            } else {
                let ticket = ticket.clone();
                interruptible(py, move || ticket.poll())?
            };
            if let Some(event) = polled {
                self.has_had_event = true;
                return Ok(event);
            }
        }
    }
}

/// What is new in a request after a step.
#[pyclass(module = "decode_llm", frozen, get_all)]
pub(crate) struct Event {
    text: String,
    tokens: Vec<TokenId>,
    logprobs: Vec<f32>,
    top_logprobs: Vec<Vec<(TokenId, f32)>>,
    pub(super) answer: Option<Py<PyAny>>,
}

#[pymethods]
impl Event {
    fn __repr__(&self) -> String {
        format!("Event {{ text: {:?}, tokens: {:?}, .. }}", self.text, self.tokens)
    }
}

impl Event {
    fn new(py: Python<'_>, event: &decode_engine::Event) -> PyResult<Self> {
        let answer = match event.answer() {
            Some(answer) => Some(py.import("json")?.call_method1("loads", (answer.to_json().to_string(),))?.unbind()),
            None => None,
        };
        Ok(Self {
            text: event.text().to_owned(),
            tokens: event.tokens().to_vec(),
            logprobs: event.logprobs().to_vec(),
            top_logprobs: event.top_logprobs().to_vec(),
            answer,
        })
    }
}
