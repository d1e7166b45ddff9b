use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// Something that depends on threads. A forked child has none of them, and may have inherited their locks held.
pub(super) struct InThisProcess<T> {
    /// `None` only while it is dropped.
    value: Option<T>,
    process: u32,
}

impl<T> InThisProcess<T> {
    pub(super) fn new(value: T) -> Self {
        Self { value: Some(value), process: std::process::id() }
    }

    pub(super) fn get(&self) -> PyResult<&T> {
        self.unless_forked().ok_or_else(|| {
            PyRuntimeError::new_err(
                "this Engine was made before os.fork, and its threads do not exist in the child; \
                 make an Engine in each process, or start processes with \"spawn\"",
            )
        })
    }

    pub(super) fn unless_forked(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.process == std::process::id())
    }
}

impl<T> Drop for InThisProcess<T> {
    fn drop(&mut self) {
        if self.unless_forked().is_none() {
            std::mem::forget(self.value.take());
        }
    }
}
