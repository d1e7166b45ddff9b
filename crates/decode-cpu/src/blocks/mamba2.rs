use decode_checkpoint as source;

use super::convolution::Convolution;
use super::recurrence::{Recurrence, Steps, decay, softplus};
use super::{Pass, Scratch};
use crate::Error;
use crate::activations::Activations;
use crate::band::Band;
use crate::kernels::recur::Inputs;
use crate::kernels::{self, Nonlinearity};
use crate::layout::Layout;
use crate::norm::Norm;
use crate::packed::Packed;

#[derive(Debug)]
pub(super) struct Mamba2 {
    heads: usize,
    groups: usize,
    input: Packed,
    step: Packed,
    gate: Packed,
    convolution: Convolution,
    decay_rates: Vec<f32>,
    skip: Vec<f32>,
    recurrence: Recurrence,
    norms: Vec<Norm>,
    output: Packed,
}

impl Mamba2 {
    pub(super) fn load(source: &source::Mamba2, layout: &mut Layout) -> Result<Self, Error> {
        let source::Mamba2 {
            heads,
            head_dim,
            groups,
            state_dim,
            input,
            convolution,
            step,
            decay_rates,
            skip,
            gate,
            norms,
            output,
        } = source;
        Ok(Self {
            heads: *heads,
            groups: *groups,
            input: layout.projection(input)?,
            step: layout.sensitive(step)?,
            gate: layout.projection(gate)?,
            convolution: Convolution::load(convolution, &mut layout.needs),
            decay_rates: decay_rates.clone(),
            skip: skip.clone(),
            recurrence: Recurrence::new(*heads, (*state_dim, *head_dim), false, &mut layout.needs),
            norms: norms.iter().map(Norm::new).collect(),
            output: layout.projection(output)?,
        })
    }

    pub(super) fn run(&self, pass: &mut Pass<'_>, band: &Band) -> &Packed {
        let Scratch { input, inner, outputs: [projected, steps, gated, convolved], heads, .. } = pass.scratch;
        let level = pass.panels.level();
        pass.panels.multiply_each(input, &mut [(&self.input, projected), (&self.step, steps), (&self.gate, gated)]);
        self.convolution.run((level, pass.kept), band, projected, Some(Nonlinearity::SILU), convolved);
        self.recurrence.run((level, pass.kept), band, &Rows { block: self, convolved, steps }, heads, projected);
        kernels::activate(level, Nonlinearity::SILU, gated.lines_mut(), Some(projected.lines()));

        let mut values = vec![0.0; self.width()];
        inner.write(|normalised| {
            normalised.reshape(band.rows(), self.width());
            for row in 0..band.rows() {
                gated.read_row(row, &mut values);
                for (group, norm) in values.chunks_exact_mut(self.width() / self.groups).zip(&self.norms) {
                    norm.apply_to_head(level, group);
                }
                normalised.write_row(row, &values);
            }
        });
        &self.output
    }

    /// The values of all heads together.
    fn width(&self) -> usize {
        self.heads * self.recurrence.value_dim
    }
}

struct Rows<'a> {
    block: &'a Mamba2,
    /// The values, the keys and the queries.
    convolved: &'a Activations,
    steps: &'a Activations,
}

impl Steps for Rows<'_> {
    fn prepare(&self, head: usize, row: usize, Inputs { key, value, query, factors }: Inputs<'_>) {
        let Mamba2 { heads, groups, decay_rates, .. } = self.block;
        let (group, step) = (head / (heads / groups), softplus(self.steps.value(row, head)));
        self.convolved.read_columns(row, head * value.len(), value);
        self.convolved.read_columns(row, self.block.width() + group * key.len(), key);
        self.convolved.read_columns(row, self.block.width() + (groups + group) * query.len(), query);
        value.iter_mut().for_each(|value| *value *= step);
        factors.decay = decay(decay_rates[head], step);
    }

    fn finish(&self, head: usize, row: usize, output: &mut [f32]) {
        for (column, output) in (head * output.len()..).zip(output) {
            *output += self.block.skip[head] * self.convolved.value(row, column);
        }
    }
}
