//! The crates' errors as Python's exceptions.

use std::fmt::Display;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub(crate) fn value_error(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// An exception that a callback raised comes back as it was.
pub(crate) fn from_core(py: Python<'_>, error: decode_core::Error) -> PyErr {
    if let decode_core::Error::Other(cause) = &error
        && let Some(raised) = cause.downcast_ref::<PyErr>()
    {
        return raised.clone_ref(py);
    }
    value_error(error)
}
