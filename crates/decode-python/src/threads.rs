//! Lets other Python threads, and Ctrl-C, through while Rust works.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

pub(crate) const SIGNAL_POLL: Duration = Duration::from_millis(50);
/// As much as a main thread has, for deeply nested schemas and templates.
const STACK_BYTES: usize = 8 << 20;
/// Indexing this many tokens takes tens of milliseconds, next to which starting a thread is free.
const MANY_TOKENS: usize = 16_384;

/// Runs `work` on a thread of its own. Ctrl-C ends the wait, and the work then runs on to its end unheard.
pub(crate) fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new()
        .name("decode-llm".into())
        .stack_size(STACK_BYTES)
        .spawn(move || _ = sender.send(work()))?;
    py.detach(move || {
        loop {
            match receiver.recv_timeout(SIGNAL_POLL) {
                Ok(outcome) => return Ok(outcome),
                Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())?,
                Err(RecvTimeoutError::Disconnected) => return Err(PyRuntimeError::new_err("decode_llm panicked")),
            }
        }
    })
}

/// Runs work whose time grows with a number of `tokens`, so that it can be interrupted if they are many.
pub(crate) fn over_tokens<T: Send + 'static>(
    py: Python<'_>,
    tokens: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    if tokens < MANY_TOKENS { Ok(py.detach(work)) } else { interruptible(py, work) }
}

/// Python's classes must be `Sync`, so what is only `Send` sits in a mutex. A panic leaves it usable.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
