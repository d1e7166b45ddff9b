use decode_checkpoint as source;
use fearless_simd::Level;

use super::convolution::Convolution;
use super::recurrence::{Recurrence, Steps, decay, softplus};
use super::router::sigmoid;
use super::{Pass, Scratch};
use crate::Error;
use crate::activations::Activations;
use crate::band::Band;
use crate::kernels::recur::Inputs;
use crate::kernels::{self, Nonlinearity};
use crate::layout::Layout;
use crate::norm::Norm;
use crate::packed::Packed;

/// Added under the square root when a key or a query is scaled to a length of 1.
const UNIT_EPSILON: f32 = 1e-6;

/// Gated DeltaNet.
#[derive(Debug)]
pub(super) struct DeltaNet {
    key_heads: usize,
    key_head_of: Vec<usize>,
    input: Packed,
    step: Packed,
    strength: Packed,
    convolution: Convolution,
    decay_rates: Vec<f32>,
    recurrence: Recurrence,
    norm: Norm,
    gate: Packed,
    output: Packed,
}

impl DeltaNet {
    pub(super) fn load(source: &source::DeltaNet, layout: &mut Layout) -> Result<Self, Error> {
        let source::DeltaNet {
            key_heads,
            key_dim,
            value_heads,
            value_dim,
            key_head_of,
            input,
            convolution,
            step,
            decay_rates,
            strength,
            norm,
            gate,
            output,
        } = source;
        Ok(Self {
            key_heads: *key_heads,
            key_head_of: key_head_of.clone(),
            input: layout.projection(input)?,
            step: layout.sensitive(step)?,
            strength: layout.sensitive(strength)?,
            convolution: Convolution::load(convolution, &mut layout.needs),
            decay_rates: decay_rates.clone(),
            recurrence: Recurrence::new(*value_heads, (*key_dim, *value_dim), true, &mut layout.needs),
            norm: Norm::new(norm),
            gate: layout.projection(gate)?,
            output: layout.projection(output)?,
        })
    }

    pub(super) fn run(&self, pass: &mut Pass<'_>, band: &Band) -> &Packed {
        let Scratch { input, inner, outputs: [projected, steps, strengths, convolved], heads, .. } = pass.scratch;
        let (panels, level) = (pass.panels, pass.panels.level());
        panels.multiply_each(input, &mut [(&self.input, projected), (&self.step, steps), (&self.strength, strengths)]);
        self.convolution.run((level, pass.kept), band, projected, Some(Nonlinearity::SILU), convolved);
        let rows = Rows { block: self, level, convolved, steps, strengths };
        self.recurrence.run((level, pass.kept), band, &rows, heads, projected);
        panels.gate((&self.gate, Nonlinearity::SILU), input, Some(projected), inner);
        &self.output
    }
}

struct Rows<'a> {
    block: &'a DeltaNet,
    level: Level,
    /// The queries, the keys and the values.
    convolved: &'a Activations,
    steps: &'a Activations,
    strengths: &'a Activations,
}

impl Rows<'_> {
    /// Reads the head numbered `index` among the queries and keys, and scales it to `length`.
    fn read_scaled(&self, row: usize, index: usize, length: f32, head: &mut [f32]) {
        self.convolved.read_columns(row, index * head.len(), head);
        let scale = length / (kernels::dot(self.level, head, head) + UNIT_EPSILON).sqrt();
        head.iter_mut().for_each(|value| *value *= scale);
    }
}

impl Steps for Rows<'_> {
    fn prepare(&self, head: usize, row: usize, Inputs { key, value, query, factors }: Inputs<'_>) {
        let DeltaNet { key_heads, key_head_of, decay_rates, .. } = self.block;
        self.read_scaled(row, key_head_of[head], (query.len() as f32).sqrt().recip(), query);
        self.read_scaled(row, key_heads + key_head_of[head], 1.0, key);
        self.convolved.read_columns(row, 2 * key_heads * key.len() + head * value.len(), value);
        factors.decay = decay(decay_rates[head], softplus(self.steps.value(row, head)));
        factors.strength = sigmoid(self.strengths.value(row, head));
    }

    fn finish(&self, _head: usize, _row: usize, output: &mut [f32]) {
        self.block.norm.apply_to_head(self.level, output);
    }
}
