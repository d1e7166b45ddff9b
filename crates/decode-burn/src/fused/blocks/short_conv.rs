use decode_checkpoint::{self as checkpoint, Residual};

use super::convolution::Convolution;
use super::output::Output;
use super::work::{Loading, Room, Work};
use crate::Result;
use crate::fused::kernels::product::After;
use crate::fused::projection::Projection;

/// A short convolution between two gates.
pub(super) struct ShortConv {
    input: Projection,
    convolution: Convolution,
    output: Output,
}

impl ShortConv {
    pub(super) fn load(loading: &mut Loading, residual: &Residual, source: &checkpoint::ShortConv) -> Result<Self> {
        let checkpoint::ShortConv { input, convolution, output } = source;
        Ok(Self {
            input: loading.projection(residual.before.as_ref(), &[input], After::default())?,
            convolution: Convolution::load(loading, convolution)?,
            output: Output::load(loading, residual, None, output)?,
        })
    }

    pub(super) fn room(&self, nodes: usize) -> Room {
        [4 * nodes * self.input.width(), 4 * nodes * self.convolution.channels, 0, 0]
    }

    pub(super) fn run(&self, work: Work<'_>) {
        let [projected, convolved, ..] = &work.buffers.scratch;
        self.input.apply(work.client, work.call.nodes(), &work.buffers.states, projected);
        self.convolution.kernel(work).between_gates(work.client, work.call, projected, convolved);
        self.output.run(work, convolved);
    }
}
