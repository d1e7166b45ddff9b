//! A token's further embeddings, one for each of some blocks.

use decode_checkpoint::{self as checkpoint, Activation, Residual};
use decode_core::Node;

use super::output::Addition;
use super::work::{Loading, Room, Work, require};
use crate::Result;
use crate::fused::gpu::Gpu;
use crate::fused::kernels::layer_input::{Gating, Pending};
use crate::fused::kernels::normalise::{Meeting, NodeRows, Norm, Normalise};
use crate::fused::kernels::product::{After, Columns};
use crate::fused::matrix::Matrix;
use crate::fused::projection::Projection;
use crate::fused::workspace::Buffers;

/// Makes the embeddings, before the first block.
pub(crate) struct LayerInputs {
    /// It is as large as the rest of the model and only looked up, so it stays in its file.
    table: checkpoint::Matrix,
    table_scale: f32,
    projection: Projection,
    norm: Norm,
}

impl LayerInputs {
    pub(crate) fn load(loading: &Loading, source: &checkpoint::LayerInputs) -> Result<Self> {
        let checkpoint::LayerInputs { width: _, table, table_scale, projection, norm } = source;
        let projection = loading.projection(None, &[projection], After::default())?;
        Ok(Self { table: table.clone(), table_scale: *table_scale, projection, norm: loading.norm(norm)? })
    }

    /// The bytes of all parts of some nodes, which it also needs in the first scratch buffer.
    pub(crate) fn bytes(&self, nodes: usize) -> usize {
        4 * nodes * self.table.cols()
    }

    /// Sends the table's row for each node. This comes before each [`run`](Self::run), and cannot be recorded with it.
    pub(crate) fn look_up(&self, gpu: &Gpu, nodes: &[Node], buffers: &Buffers) -> Result<()> {
        let mut bytes = Vec::with_capacity(self.bytes(nodes.len()));
        for token in nodes.iter().map(|node| node.token() as usize) {
            let row = self.table.some_rows(token..token + 1).to_f32()?;
            bytes.extend(row.into_iter().flat_map(|number| (number * self.table_scale).to_le_bytes()));
        }
        gpu.write(&buffers.layer_inputs, 0, bytes);
        Ok(())
    }

    pub(crate) fn run(&self, work: Work<'_>) {
        let Buffers { states, layer_inputs, scratch: [projected, ..], .. } = work.buffers;
        self.projection.apply(work.client, work.call.nodes(), states, projected);
        let (all, meeting) = (self.table.cols(), Meeting::Added { base: None, state_scale: 1.0 });
        let norm = Normalise { groups: all / self.norm.len, meeting, ..Normalise::new(&self.norm) };
        norm.launch(work.client, work.call, NodeRows::whole(projected, all), NodeRows::whole(layer_inputs, all));
    }
}

/// The block that reads one of them.
pub(super) struct LayerInput {
    /// What the block before has left undone.
    pending: Option<Addition>,
    gate: Matrix,
    activation: Activation,
    /// Where its part starts among a node's embeddings, and how many numbers those have.
    first: usize,
    all: usize,
    output: Projection,
    addition: Addition,
}

impl LayerInput {
    /// It takes over the addition that ends the block before it, if it can.
    pub(super) fn load(
        loading: &Loading,
        residual: &Residual,
        source: &checkpoint::LayerInput,
        earlier: Option<&mut Option<Addition>>,
    ) -> Result<Self> {
        let checkpoint::LayerInput { part, gate, activation, output } = source;
        require(
            residual.before.is_none() && gate.bias.is_none(),
            "per-layer embeddings whose gate has a norm or a bias",
        )?;
        let all = loading.architecture.layer_inputs.as_ref().map_or(0, |inputs| inputs.table.cols());
        let first = part * gate.weight.rows();
        require(first + gate.weight.rows() <= all, "a per-layer embedding that its table lacks")?;
        let does_not_centre = |addition: &mut Addition| addition.norm.as_ref().is_none_or(|norm| !norm.centres);
        Ok(Self {
            pending: earlier.and_then(|addition| addition.take_if(does_not_centre)),
            gate: Matrix::load(loading.gpu, &gate.weight)?,
            activation: *activation,
            first,
            all,
            output: loading.projection(None, &[output], After::default())?,
            addition: Addition::load(loading, residual)?,
        })
    }

    pub(super) fn room(&self, nodes: usize) -> Room {
        [4 * nodes * self.gate.rows(), 4 * nodes * self.gate.cols(), 0, 0]
    }

    pub(super) fn run(&self, work: Work<'_>) {
        let Buffers { states, results, layer_inputs, scratch: [gated, settled, ..], .. } = work.buffers;
        let pending = self.pending.as_ref().map(|&Addition { ref norm, scale, state_scale, .. }| Pending {
            results,
            norm: norm.as_ref(),
            scale,
            state_scale,
        });
        let inputs = Columns { buffer: layer_inputs, first: self.first, stride: self.all };
        let (activation, width) = (self.activation, self.gate.rows());
        let gating = Gating { states, pending, activation, inputs, settled, target: gated, width };
        self.gate.pieces().iter().for_each(|piece| gating.launch(work.client, work.call.nodes(), piece));
        self.output.apply(work.client, work.call.nodes(), gated, results);
        self.addition.run(work, Some(settled));
    }
}
