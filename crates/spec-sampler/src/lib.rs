#![doc = include_str!("../README.md")]

mod both;
mod draft_model;
mod error;
mod head;
mod sampled;
mod select;
mod simulate;
mod sizing;
mod strategy;
mod verify;

pub use both::Both;
pub use draft_model::{DraftModel, ModelDrafter};
pub use error::Error;
pub use head::DraftHead;
pub use sampled::SampledChain;
pub use simulate::{AcceptRates, Costs, Simulator};
pub use sizing::DraftSizer;
pub use strategy::{RejectionSampling, Speculative};
pub use verify::{Target, Verdict, Verifier};

/// The most guesses in one draft.
pub const MAX_DRAFT_SIZE: usize = 256;

/// Locks shared estimates, which a panic on another thread leaves usable.
fn lock<T>(shared: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
