//! Drafts with the model's own trained head.

mod blend;
mod grow;
mod tree;
mod worth;

use std::sync::{Arc, Mutex};

use blend::Blend;
pub(crate) use grow::{HeadGrower, Setting};
use worth::Worth;

/// What is learned about a model's [trained head](decode_core::Model::guess): how far to trust it beside another
/// drafter, and where a level of it saves more time than it takes.
///
/// Give it to [`Speculative::head`](crate::Speculative::head). Clones share what they learn, so make one for each model
/// and drafter, and give each request a clone.
#[derive(Clone, Debug, Default)]
pub struct DraftHead {
    experience: Arc<Mutex<Experience>>,
}

#[derive(Debug, Default)]
struct Experience {
    blend: Blend,
    worth: Worth,
}

impl DraftHead {
    /// Starts out hopeful.
    pub fn new() -> Self {
        Self::default()
    }
}
