//! Any request's strategy, behind one type.

use decode_beam::{BeamSearch, Choices};
use decode_core::{
    Drafter, Healing, Model, Node, NodeId, Output, Plain, Result, RowQuery, Sequence, SideBySide, Start, Step, Strategy,
};
use spec_sampler::{RejectionSampling, Speculative};

pub(crate) trait Job: Strategy + Send {
    /// The best sequence so far, for a strategy that commits nothing on the way.
    fn leader(&self) -> Option<Sequence> {
        None
    }
}

impl Job for Plain {}
impl Job for Choices {}
impl Job for SideBySide<Box<dyn Job>> {}
impl<D: Drafter + Send> Job for Speculative<D> {}
impl<M: Model + Send> Job for RejectionSampling<M> {}

impl Job for BeamSearch {
    fn leader(&self) -> Option<Sequence> {
        self.leader()
    }
}

impl Job for Healing<Box<dyn Job>> {
    fn leader(&self) -> Option<Sequence> {
        self.strategy().leader()
    }
}

/// There was nothing to pick because the model gave NaN, and not because the request's settings left nothing.
#[derive(Debug, thiserror::Error)]
#[error("the logits are NaN")]
pub(super) struct NanLogits;

/// Reports [`NanLogits`], which can be told only while the rows are still there.
pub(super) struct NanWatch(pub(super) Box<dyn Job>);

impl Job for NanWatch {
    fn leader(&self) -> Option<Sequence> {
        self.0.leader()
    }
}

impl Strategy for NanWatch {
    fn start(&mut self, start: Start<'_>) -> Result<()> {
        self.0.start(start)
    }

    fn nodes(&self) -> &[Node] {
        self.0.nodes()
    }

    fn queries<'a>(&'a self, out: &mut Vec<RowQuery<'a>>) {
        self.0.queries(out);
    }

    fn advance(&mut self, mut step: Step<'_>) -> Result<()> {
        let outcome = self.0.advance(step.reborrow());
        if matches!(outcome, Err(decode_core::Error::NothingToPick)) {
            for index in 0..step.rows.count() {
                if step.rows.row(index)?.iter().any(|logit| logit.is_nan()) {
                    return Err(decode_core::Error::other(NanLogits));
                }
            }
        }
        outcome
    }

    fn committed(&self) -> Option<&Sequence> {
        self.0.committed()
    }

    fn tip(&self) -> Option<NodeId> {
        self.0.tip()
    }

    fn cancel(&mut self) {
        self.0.cancel();
    }

    fn finish(&mut self) -> Result<Output> {
        self.0.finish()
    }
}
