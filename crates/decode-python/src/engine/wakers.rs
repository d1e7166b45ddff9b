//! Calls Python functions for the engine's thread, which must never wait for the GIL.

use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};

use pyo3::prelude::*;

/// A thread that makes the calls. It ends once this, its clones and their wakers are dropped.
#[derive(Clone)]
pub(super) struct Wakers(mpsc::Sender<Arc<Callback>>);

struct Callback {
    function: Py<PyAny>,
    wakers: Wakers,
}

impl Wakers {
    pub(super) fn start() -> std::io::Result<Self> {
        let (sender, woken) = mpsc::channel::<Arc<Callback>>();
        std::thread::Builder::new().name("decode-wakers".into()).spawn(move || {
            while let Ok(first) = woken.recv() {
                Python::try_attach(|py| {
                    for callback in std::iter::once(first).chain(woken.try_iter()) {
                        if let Err(error) = callback.function.call0(py) {
                            error.write_unraisable(py, None);
                        }
                    }
                });
            }
        })?;
        Ok(Self(sender))
    }

    pub(super) fn calling(&self, function: Py<PyAny>) -> Waker {
        Arc::new(Callback { function, wakers: self.clone() }).into()
    }
}

impl Wake for Callback {
    fn wake(self: Arc<Self>) {
        // The thread outlives every sender.
        _ = self.wakers.0.send(self.clone());
    }
}
