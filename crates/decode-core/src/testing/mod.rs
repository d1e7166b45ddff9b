//! A conformance check for implementers of [`Model`](crate::Model), and small models to test strategies on.

mod conformance;
mod device;
mod head;
mod models;
mod recurrent;

pub use conformance::{Nonconformance, check_model};
pub use device::{OnDevice, Transfer, Transfers};
pub use head::WithHead;
pub use models::{HashLogits, Recorder, scripted_model};
pub use recurrent::RecurrentModel;

use crate::{Model, Output, Result, Scheduler, Strategy};

/// Runs every request of `scheduler` to its end, and returns the outcomes in the order of submission.
pub fn finish_all<S: Strategy>(scheduler: &mut Scheduler<impl Model, S>) -> Vec<Result<Output>> {
    let mut ended = Vec::new();
    while !scheduler.is_empty() {
        ended.extend(scheduler.step().into_iter().filter_map(|update| Some((update.id, update.outcome?))));
    }
    ended.sort_by_key(|&(id, _)| id);
    ended.into_iter().map(|(_, outcome)| outcome).collect()
}
