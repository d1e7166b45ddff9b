//! One pass of some nodes through the layers.

use decode_core::NodeTable;
use rayon::prelude::*;

use crate::activations::{Activations, Line};
use crate::attention::Attention;
use crate::cache::Cache;
use crate::kernels;
use crate::norm::Norm;
use crate::packed::Packed;
use crate::weights::{Layer, Positions, Weights};

/// The most rows in one pass. With this many, arithmetic hides the reading of the weights, and the activations still
/// fit in the second-level cache.
pub(crate) const PASS_ROWS: usize = 48;

/// The cache, and the buffers that a pass reuses.
#[derive(Debug)]
pub(crate) struct Forward {
    pub(crate) cache: Cache,
    attention: Attention,
    residual: Activations,
    input: Activations,
    outputs: [Activations; 3],
    /// `[row][head][dimension]`: the queries, and then what they attended to.
    attended: Vec<f32>,
    /// Each row's cosines, then its sines.
    rotations: Vec<f32>,
    row: Vec<f32>,
}

impl Forward {
    pub(crate) fn new(weights: &Weights) -> Self {
        let Weights { level, heads, .. } = *weights;
        Self {
            cache: Cache::new(weights.layers.len() * heads.keys, heads.size, kernels::panel_width(level)),
            attention: Attention::new(level, heads),
            residual: Activations::default(),
            input: Activations::default(),
            outputs: Default::default(),
            attended: Vec::new(),
            rotations: Vec::new(),
            row: Vec::new(),
        }
    }

    /// Caches the nodes in `slots`, and appends the final state of those that are `wanted` to `states`.
    pub(crate) fn layers(
        &mut self,
        weights: &Weights,
        table: &NodeTable,
        slots: &[usize],
        wanted: &[bool],
        states: &mut Vec<f32>,
    ) {
        self.embed(weights, table, slots);
        self.attention.plan(table, slots, &self.cache);
        for (index, layer) in weights.layers.iter().enumerate() {
            self.project(weights, layer, index, slots);
            // Only a row of logits needs more of the last layer than its keys and values.
            if index + 1 < weights.layers.len() || wanted.contains(&true) {
                self.attend(weights, layer, index);
                self.mlp(weights, layer);
            }
        }
        weights.final_norm.apply(weights.level, &self.residual, &mut self.input);
        for row in (0..slots.len()).filter(|&row| wanted[row]) {
            let start = states.len();
            states.resize(start + weights.hidden, 0.0);
            self.input.read_row(row, &mut states[start..]);
        }
    }

    /// Turns final states into rows of logits.
    pub(crate) fn head(&mut self, weights: &Weights, states: &[f32], logits: &mut [f32]) {
        let rows = states.len() / weights.hidden;
        self.input.write_rows(states, weights.hidden);
        multiply(weights, weights.head.as_ref().unwrap_or(&weights.embedding), &self.input, &mut self.outputs[0]);
        let rows = logits.par_chunks_mut(logits.len() / rows).enumerate();
        rows.for_each(|(row, logits)| self.outputs[0].read_row(row, logits));
    }

    fn embed(&mut self, weights: &Weights, table: &NodeTable, slots: &[usize]) {
        self.residual.reshape(slots.len(), weights.hidden);
        self.rotations.clear();
        for (row, &slot) in slots.iter().enumerate() {
            self.row.clear();
            self.row.resize(weights.hidden, 0.0);
            weights.embedding.add_row(&weights.memory, table.token(slot) as usize, &mut self.row);
            match &weights.positions {
                Positions::Learned(positions) => {
                    positions.add_row(&weights.memory, table.position(slot), &mut self.row)
                }
                Positions::Rotary(frequencies) => {
                    let angles = frequencies.iter().map(|frequency| table.position(slot) as f32 * frequency);
                    self.rotations.extend(angles.clone().map(f32::cos).chain(angles.map(f32::sin)));
                }
            }
            self.residual.write_row(row, &self.row);
        }
    }

    /// Makes the queries, and caches the keys and values.
    fn project(&mut self, weights: &Weights, layer: &Layer, index: usize, slots: &[usize]) {
        layer.attention_norm.apply(weights.level, &self.residual, &mut self.input);
        let (input, [queries, keys, values]) = (&self.input, &mut self.outputs);
        rayon::join(
            || multiply(weights, &layer.query, input, queries),
            || {
                [(&layer.key, &mut *keys), (&layer.value, values)]
                    .map(|(matrix, out)| multiply(weights, matrix, input, out))
            },
        );
        let (heads, size) = (weights.heads, weights.heads.size);
        let rotation = |row: usize| self.rotations.get(row * size..(row + 1) * size);
        self.attended.resize(slots.len() * heads.queries * size, 0.0);
        self.row.resize(2 * heads.keys * size, 0.0);
        let finish_queries = || {
            let scale = (size as f32).sqrt().recip();
            for (row, query) in self.attended.chunks_exact_mut(heads.queries * size).enumerate() {
                queries.read_row(row, query);
                query.chunks_exact_mut(size).for_each(|head| place(head, layer.query_norm.as_ref(), rotation(row)));
                query.iter_mut().for_each(|value| *value *= scale);
            }
        };
        let store_keys = || {
            let (key, value) = self.row.split_at_mut(heads.keys * size);
            for (row, &slot) in slots.iter().enumerate() {
                keys.read_row(row, key);
                values.read_row(row, value);
                for (head, (key, value)) in key.chunks_exact_mut(size).zip(value.chunks_exact(size)).enumerate() {
                    place(key, layer.key_norm.as_ref(), rotation(row));
                    self.cache.store(index * heads.keys + head, slot, key, value);
                }
            }
        };
        rayon::join(store_keys, finish_queries);
    }

    fn attend(&mut self, weights: &Weights, layer: &Layer, index: usize) {
        self.attention.run(&self.cache, index, &mut self.attended);
        self.input.write_rows(&self.attended, weights.heads.queries * weights.heads.size);
        add_product(weights, &layer.output, &self.input, &mut self.residual);
    }

    fn mlp(&mut self, weights: &Weights, layer: &Layer) {
        layer.mlp_norm.apply(weights.level, &self.residual, &mut self.input);
        let (input, [inner, ups, _]) = (&self.input, &mut self.outputs);
        let activate = |values: &mut [Line], factors: Option<&[Line]>| {
            kernels::activate(weights.level, weights.nonlinearity, values, factors);
        };
        match &layer.gate {
            Some(gate) => {
                let parts = gate.parts(input.rows(), inner).zip(layer.up.parts(input.rows(), ups));
                parts.for_each(|((panel, gated), (_, up))| {
                    multiply_part(weights, gate, panel, input, gated);
                    multiply_part(weights, &layer.up, panel, input, up);
                    activate(gated, Some(up));
                });
            }
            None => layer.up.parts(input.rows(), inner).for_each(|(panel, up)| {
                multiply_part(weights, &layer.up, panel, input, up);
                activate(up, None);
            }),
        }
        add_product(weights, &layer.down, inner, &mut self.residual);
    }
}

/// Normalises one head of a query or key, and rotates it to its position.
fn place(head: &mut [f32], norm: Option<&Norm>, rotation: Option<&[f32]>) {
    if let Some(norm) = norm {
        norm.apply_to_head(head);
    }
    if let Some(rotation) = rotation {
        let (cosines, sines) = rotation.split_at(head.len() / 2);
        let (firsts, seconds) = head.split_at_mut(cosines.len());
        for ((x, y), (cos, sin)) in firsts.iter_mut().zip(seconds).zip(cosines.iter().zip(sines)) {
            (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
        }
    }
}

fn multiply(weights: &Weights, matrix: &Packed, input: &Activations, output: &mut Activations) {
    matrix.parts(input.rows(), output).for_each(|(panel, part)| multiply_part(weights, matrix, panel, input, part));
}

fn multiply_part(weights: &Weights, matrix: &Packed, panel: usize, input: &Activations, part: &mut [Line]) {
    part.fill(Line::default());
    matrix.add_product(weights.level, &weights.memory, panel, input, part);
}

fn add_product(weights: &Weights, matrix: &Packed, input: &Activations, output: &mut Activations) {
    let parts = matrix.parts(input.rows(), output);
    parts.for_each(|(panel, part)| matrix.add_product(weights.level, &weights.memory, panel, input, part));
}
