//! Turns a panic into the error of the requests that it concerns, so that the others go on.

use std::panic::{AssertUnwindSafe, catch_unwind};

use decode_core::{Guesses, Limits, Model, Node, NodeId, Rows};

use crate::Error;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Panic(String);

impl From<Panic> for Error {
    fn from(panic: Panic) -> Self {
        Self::Panicked { message: panic.0 }
    }
}

impl From<Panic> for decode_core::Error {
    fn from(panic: Panic) -> Self {
        Self::other(panic)
    }
}

/// Runs `work`, whose state the caller must drop or clear if it fails.
pub(crate) fn contain<T, E: From<Panic>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(Panic(text.unwrap_or("it gave no message").into()).into())
    })
}

/// A model whose panic is an error. That ends the requests which are running, and the scheduler then clears the model.
pub(crate) struct Contained<M>(pub(crate) M);

impl<M: Model> Model for Contained<M> {
    fn limits(&self) -> Limits {
        self.0.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> decode_core::Result<&mut dyn Rows> {
        contain(|| self.0.extend(nodes))
    }

    fn retain(&mut self, tips: &[NodeId]) -> decode_core::Result<()> {
        contain(|| self.0.retain(tips))
    }

    fn resume_point(&self, node: NodeId) -> Option<NodeId> {
        self.0.resume_point(node)
    }

    fn guess(&mut self, nodes: &[Node], count: usize) -> decode_core::Result<Vec<Guesses>> {
        contain(|| self.0.guess(nodes, count))
    }
}
