use decode_checkpoint::{self as checkpoint, Residual};

use super::output::Output;
use super::work::{Loading, Room, Work};
use crate::Result;
use crate::fused::kernels::product::After;
use crate::fused::projection::Projection;

pub(super) struct Mlp {
    up: Projection,
    pub(super) output: Output,
}

impl Mlp {
    pub(super) fn load(loading: &Loading, residual: &Residual, source: &checkpoint::Mlp) -> Result<Self> {
        let checkpoint::Mlp { gate, up, down, activation } = source;
        let parts: Vec<_> = gate.iter().chain([up]).collect();
        let activated = After { activation: Some(*activation), is_gated: gate.is_some(), ..After::default() };
        Ok(Self {
            up: loading.projection(residual.before.as_ref(), &parts, activated)?,
            output: Output::load(loading, residual, None, down)?,
        })
    }

    pub(super) fn room(&self, nodes: usize) -> Room {
        [4 * nodes * self.up.width(), 0, 0, 0]
    }

    pub(super) fn run(&self, work: Work<'_>) {
        let [inner, ..] = &work.buffers.scratch;
        self.up.apply(work.client, work.call.nodes(), &work.buffers.states, inner);
        self.output.run(work, inner);
    }
}
