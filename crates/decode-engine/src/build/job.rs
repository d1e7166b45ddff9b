//! Any request's strategy, behind one type.

use std::time::Duration;

use decode_beam::{BeamSearch, Choices};
use decode_core::{
    Drafter, Error, HeadLevel, Healing, Model, Node, NodeId, Output, Plain, Result, RowQuery, Sequence, SideBySide,
    Start, Step, Strategy,
};
use spec_sampler::{RejectionSampling, Speculative};

use crate::panics::contain;

pub(crate) trait Job: Strategy + Send {
    /// The best sequence so far, for a strategy that commits nothing on the way.
    fn leader(&self) -> Option<Sequence> {
        None
    }

    /// What is certain of each sequence so far.
    fn sequences(&self) -> Vec<&Sequence> {
        self.committed().into_iter().collect()
    }
}

impl Job for Plain {}
impl Job for Choices {}
impl<D: Drafter + Send> Job for Speculative<D> {}
impl<M: Model + Send> Job for RejectionSampling<M> {}

impl Job for SideBySide<Box<dyn Job>> {
    fn sequences(&self) -> Vec<&Sequence> {
        self.strategies().iter().filter_map(|job| job.committed()).collect()
    }
}

impl Job for BeamSearch {
    fn leader(&self) -> Option<Sequence> {
        self.leader()
    }
}

impl Job for Healing<Box<dyn Job>> {
    fn leader(&self) -> Option<Sequence> {
        self.strategy().leader()
    }

    fn sequences(&self) -> Vec<&Sequence> {
        self.strategy().sequences()
    }
}

/// Ends a job that panics with an error, and tells when there was nothing to pick because the model gave NaN. That can
/// be told only while the rows are still there.
pub(super) struct Watched {
    job: Box<dyn Job>,
    /// A panic in `cancel`, which has no way to report it.
    failure: Option<Error>,
}

impl Watched {
    pub(super) fn new(job: Box<dyn Job>) -> Self {
        Self { job, failure: None }
    }
}

impl Job for Watched {
    fn leader(&self) -> Option<Sequence> {
        self.job.leader()
    }

    fn sequences(&self) -> Vec<&Sequence> {
        self.job.sequences()
    }
}

impl Strategy for Watched {
    fn start(&mut self, start: Start<'_>) -> Result<()> {
        contain(|| self.job.start(start))
    }

    fn nodes(&self) -> &[Node] {
        self.job.nodes()
    }

    fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
        self.job.queries(out);
    }

    fn advance(&mut self, mut step: Step<'_>) -> Result<()> {
        let outcome = contain(|| self.job.advance(step.reborrow()));
        if matches!(outcome, Err(Error::NothingToPick)) {
            for index in 0..step.rows.count() {
                if step.rows.row(index)?.iter().any(|logit| logit.is_nan()) {
                    return Err(Error::NanLogits);
                }
            }
        }
        outcome
    }

    fn head_nodes(&self) -> &[Node] {
        self.job.head_nodes()
    }

    fn take_guesses(&mut self, level: HeadLevel<'_>) -> Result<()> {
        contain(|| self.job.take_guesses(level))
    }

    fn time_limit(&self) -> Option<Duration> {
        self.job.time_limit()
    }

    fn tip(&self) -> Option<NodeId> {
        self.job.tip()
    }

    fn cancel(&mut self) {
        let cancel = || {
            self.job.cancel();
            Ok(())
        };
        self.failure = contain(cancel).err();
    }

    fn finish(&mut self) -> Result<Output> {
        self.failure.take().map_or_else(|| contain(|| self.job.finish()), Err)
    }
}
