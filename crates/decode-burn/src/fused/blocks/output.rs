//! A block's last projection, and how its result joins the state.

use burn_cubecl::cubecl::server::Handle;
use decode_checkpoint::{self as checkpoint, Residual};

use super::work::{Loading, Work};
use crate::Result;
use crate::fused::kernels::normalise::{Meeting, NodeRows, Norm, Normalise};
use crate::fused::kernels::product::{After, Merge};
use crate::fused::projection::Projection;

/// One launch, and a second if there is a norm after the block.
pub(super) struct Output {
    projection: Projection,
    /// `None` if the product adds to the state itself, or the next block has taken this over.
    pub(super) addition: Option<Addition>,
    is_apart: bool,
}

/// `state = (state + scale * norm(result)) * state_scale`.
pub(super) struct Addition {
    pub(super) norm: Option<Norm>,
    pub(super) scale: f32,
    pub(super) state_scale: f32,
    hidden: usize,
}

impl Output {
    /// `norm` is applied to the projection's input.
    pub(super) fn load(
        loading: &Loading,
        residual: &Residual,
        norm: Option<&checkpoint::Norm>,
        projection: &checkpoint::Projection,
    ) -> Result<Self> {
        let &Residual { before: _, block: _, ref after, scale, state_scale } = residual;
        let (addition, after) = match after {
            Some(_) => (Some(Addition::load(loading, residual)?), After::default()),
            None => (None, After { scale, merge: Merge::Add { state_scale }, ..After::default() }),
        };
        Ok(Self { projection: loading.projection(norm, &[projection], after)?, is_apart: addition.is_some(), addition })
    }

    pub(super) fn run(&self, work: Work<'_>, source: &Handle) {
        let target = if self.is_apart { &work.buffers.results } else { &work.buffers.states };
        self.projection.apply(work.client, work.call.nodes(), source, target);
        if let Some(addition) = &self.addition {
            addition.run(work, None);
        }
    }
}

impl Addition {
    pub(super) fn load(loading: &Loading, residual: &Residual) -> Result<Self> {
        let norm = residual.after.as_ref().map(|norm| loading.norm(norm)).transpose()?;
        Ok(Self { norm, scale: residual.scale, state_scale: residual.state_scale, hidden: loading.architecture.hidden })
    }

    /// Adds the results to the states, or to those in `base` in their place.
    pub(super) fn run(&self, work: Work<'_>, base: Option<&Handle>) {
        let Self { ref norm, scale, state_scale, hidden } = *self;
        let rows = |buffer| NodeRows::whole(buffer, hidden);
        let meeting = Meeting::Added { base: base.map(rows), state_scale };
        let addition = Normalise { norm: norm.as_ref(), groups: 1, width: hidden, scale, meeting };
        addition.launch(work.client, work.call, rows(&work.buffers.results), rows(&work.buffers.states));
    }
}
