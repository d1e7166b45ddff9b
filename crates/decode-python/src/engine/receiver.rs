use std::task::{Context, Poll};

use pyo3::prelude::*;

use super::errors::request_error;
use super::event::Event;
use super::process::InThisProcess;
use super::wakers::Wakers;
use crate::threads::SIGNAL_POLL;

type Received = Option<decode_engine::Result<decode_engine::Event>>;

#[doc = help!("Receiver")]
#[pyclass(module = "decode_llm._native", frozen)]
pub(crate) struct Receiver(InThisProcess<(decode_engine::Receiver, Wakers)>);

#[pymethods]
impl Receiver {
    #[doc = help!("Receiver.wait")]
    fn wait(&self, py: Python<'_>) -> PyResult<Option<Event>> {
        let (receiver, _) = self.0.get()?;
        loop {
            if let Poll::Ready(received) = py.detach(|| receiver.recv_timeout(SIGNAL_POLL)) {
                return to_python(py, received);
            }
            py.check_signals().inspect_err(|_| receiver.cancel())?;
        }
    }

    #[doc = help!("Receiver.poll")]
    fn poll(&self, py: Python<'_>, wake: Py<PyAny>) -> PyResult<(bool, Option<Event>)> {
        let (receiver, wakers) = self.0.get()?;
        match receiver.poll_recv(&mut Context::from_waker(&wakers.calling(wake))) {
            Poll::Ready(received) => Ok((true, to_python(py, received)?)),
            Poll::Pending => Ok((false, None)),
        }
    }

    #[doc = help!("Receiver.cancel")]
    fn cancel(&self) {
        if let Some((receiver, _)) = self.0.unless_forked() {
            receiver.cancel();
        }
    }
}

impl Receiver {
    pub(super) fn new(receiver: decode_engine::Receiver, wakers: Wakers) -> Self {
        Self(InThisProcess::new((receiver, wakers)))
    }
}

fn to_python(py: Python<'_>, received: Received) -> PyResult<Option<Event>> {
    received.map(|event| Event::new(py, &event.map_err(request_error)?)).transpose()
}
