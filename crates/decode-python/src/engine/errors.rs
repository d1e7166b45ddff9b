//! The engine's errors as Python's exceptions.

use decode_engine::Error;
use pyo3::exceptions::{PyOSError, PyRuntimeError};
use pyo3::prelude::*;

use crate::errors::value_error;

pyo3::import_exception!(decode_llm._errors, ContextOverflowError);

pub(super) fn request_error(error: Error) -> PyErr {
    match error {
        Error::PromptTooLong { tokens, context, .. } => {
            ContextOverflowError::new_err((error.to_string(), tokens, context))
        }
        Error::Stopped => PyRuntimeError::new_err("the engine is closed"),
        Error::Panicked { .. } | Error::Thread { .. } => PyRuntimeError::new_err(error.to_string()),
        _ => value_error(error),
    }
}

pub(super) fn load_error(error: Error) -> PyErr {
    match error {
        Error::BadOption { .. } => value_error(error),
        _ => PyOSError::new_err(load_problem(&error)),
    }
}

/// A feature of Cargo's is no setting of the caller's.
fn load_problem(error: &Error) -> String {
    match error {
        Error::NotBuilt { what, .. } => format!("decode_llm has only the CPU runner, and cannot run {what}"),
        Error::DraftModel(cause) => format!("draft_model: {}", load_problem(cause)),
        _ => error.to_string(),
    }
}
