//! What DeltaNet and Mamba2 share: a product, a convolution, the recurrence, a gated norm and the output.

use burn_cubecl::cubecl::server::Handle;
use decode_checkpoint::{self as checkpoint, Residual};

use super::convolution::Convolution;
use super::output::Output;
use super::work::{Loading, Room, Work, require};
use crate::Result;
use crate::fused::kernels::call::Pool;
use crate::fused::kernels::convolve::Records;
use crate::fused::kernels::normalise::{By, Meeting, NodeRows, Norm, Normalise};
use crate::fused::kernels::product::After;
use crate::fused::kernels::recur::{self, LONGEST_KEY, Rule, Shape};
use crate::fused::projection::Projection;
use crate::fused::store::Contents;

/// A recurrent block, in the terms of the kernels.
pub(super) struct Parts<'a> {
    pub(super) shape: Shape,
    /// Each head's [`recur::parameters`].
    pub(super) parameters: Vec<f32>,
    /// The projections that give a record: the convolution's input, the steps, and any strengths.
    pub(super) recorded: Vec<&'a checkpoint::Projection>,
    pub(super) convolution: &'a checkpoint::Convolution,
    pub(super) gate: &'a checkpoint::Projection,
    /// One for each group of the heads' numbers, or one for all groups.
    pub(super) norms: &'a [checkpoint::Norm],
    pub(super) output: &'a checkpoint::Projection,
}

pub(super) struct Recurrence {
    shape: Shape,
    parameters: Handle,
    /// A record's numbers, and then the gate's.
    input: Projection,
    record: usize,
    convolution: Convolution,
    states: usize,
    logs: usize,
    norm: Norm,
    group_width: usize,
    output: Output,
}

impl Recurrence {
    pub(super) fn load(loading: &mut Loading, residual: &Residual, parts: Parts<'_>) -> Result<Self> {
        let Parts { shape, parameters, recorded, convolution, gate, norms, output } = parts;
        let fits = shape.key_dim.is_multiple_of(4) && shape.key_dim <= LONGEST_KEY;
        require(fits, &format!("a recurrence whose keys are not a multiple of 4 up to {LONGEST_KEY}"))?;
        let record = recorded.iter().map(|part| part.weight.rows()).sum::<usize>().next_multiple_of(4);
        loading.reach.has_states = true;
        Ok(Self {
            shape,
            parameters: loading.gpu.upload(&parameters)?,
            input: loading.projection(
                residual.before.as_ref(),
                &[&recorded[..], &[gate]].concat(),
                After::default(),
            )?,
            record,
            convolution: Convolution::load(loading, convolution)?,
            states: loading.store(Pool::States, Contents::Numbers(shape.state())),
            logs: loading.store(Pool::Logs, Contents::Numbers(record)),
            norm: loading.norms(norms)?,
            group_width: norms[0].weight.len(),
            output: Output::load(loading, residual, None, output)?,
        })
    }

    /// The numbers of all heads together.
    fn width(&self) -> usize {
        self.shape.heads * self.shape.value_dim
    }

    pub(super) fn room(&self, nodes: usize, scratch_states: usize) -> Room {
        // Room for more states than this call needs saves growing again for the next.
        let scratch = scratch_states.next_multiple_of(4) * self.shape.state();
        [nodes * self.input.width(), nodes * self.record, nodes * self.width(), scratch].map(|numbers| 4 * numbers)
    }

    pub(super) fn run(&self, work: Work<'_>) {
        let Work { client, call, buffers, stores } = work;
        let [projected, working, answers, scratch] = &buffers.scratch;
        let (shape, stride, width) = (self.shape, self.input.width(), self.width());
        self.input.apply(client, call.nodes(), &buffers.states, projected);

        let records = Records { heads: shape.heads, width: self.record, working, logs: stores[self.logs].buffer() };
        self.convolution.kernel(work).record(client, call, projected, stride, records);
        let (steps, states) = (self.convolution.channels, stores[self.states].buffer());
        let recurrence = recur::Recurrence { shape, parameters: &self.parameters, records, steps, states, scratch };
        recurrence.launch(client, call, answers);

        let gate = NodeRows { buffer: projected, first: stride - width, stride, by: By::Node };
        let meeting = match shape.rule {
            Rule::Delta => Meeting::GatedAfter(gate),
            Rule::Sum => Meeting::GatedBefore(gate),
        };
        let (groups, group_width) = (width / self.group_width, self.group_width);
        let gated_norm = Normalise { groups, width: group_width, meeting, ..Normalise::new(&self.norm) };
        gated_norm.launch(client, call, NodeRows::whole(answers, width), NodeRows::whole(working, width));
        self.output.run(work, working);
    }
}
