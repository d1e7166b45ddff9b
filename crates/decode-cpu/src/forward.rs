//! One pass of some nodes through the layers.

use decode_core::NodeTable;
use rayon::prelude::*;

use crate::activations::{Activations, Line};
use crate::attention::Attention;
use crate::cache::Cache;
use crate::norm::Norm;
use crate::packed::{Input, Packed};
use crate::weights::{Layer, Positions, Weights};
use crate::{CacheType, kernels};

/// The cache, and the buffers that a pass reuses.
#[derive(Debug)]
pub(crate) struct Forward {
    pub(crate) cache: Cache,
    attention: Attention,
    residual: Activations,
    input: Input,
    /// What the first half of an MLP gives the second.
    inner: Input,
    outputs: [Activations; 3],
    /// `[row][head][dimension]`: the queries, and then what they attended to.
    attended: Vec<f32>,
    /// Each row's cosines, then its sines.
    rotations: Vec<f32>,
    row: Vec<f32>,
}

impl Forward {
    pub(crate) fn new(weights: &Weights, cache_type: CacheType) -> Self {
        let (level, heads) = (weights.instructions.level(), weights.heads);
        Self {
            cache: Cache::new(weights.layers.len() * heads.keys, heads.size, kernels::panel_width(level), cache_type),
            attention: Attention::new(level, heads),
            residual: Activations::default(),
            input: Input::new(level, weights.quantised),
            inner: Input::new(level, weights.quantised),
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
        let normalised = &mut self.outputs[0];
        weights.final_norm.apply(weights.instructions.level(), &self.residual, normalised);
        for row in (0..slots.len()).filter(|&row| wanted[row]) {
            let start = states.len();
            states.resize(start + weights.hidden, 0.0);
            normalised.read_row(row, &mut states[start..]);
        }
    }

    /// Turns final states into rows of logits.
    pub(crate) fn head(&mut self, weights: &Weights, states: &[f32], logits: &mut [f32]) {
        let rows = states.len() / weights.hidden;
        self.input.write(|input| input.write_rows(states, weights.hidden));
        multiply(weights, weights.head.as_ref().unwrap_or(&weights.embedding), &self.input, &mut self.outputs[0]);
        let rows = logits.par_chunks_mut(logits.len() / rows).enumerate();
        rows.for_each(|(row, logits)| {
            self.outputs[0].read_row(row, logits);
            for &token in &weights.suppressed_tokens {
                logits[token as usize] = f32::NEG_INFINITY;
            }
        });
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

    /// Makes the residual the input of the next products.
    fn normalise(&mut self, weights: &Weights, norm: &Norm) {
        self.input.write(|input| norm.apply(weights.instructions.level(), &self.residual, input));
    }

    /// Makes the queries, and caches the keys and values.
    fn project(&mut self, weights: &Weights, layer: &Layer, index: usize, slots: &[usize]) {
        self.normalise(weights, &layer.attention_norm);
        let (input, [queries, keys, values]) = (&self.input, &mut self.outputs);
        rayon::join(
            || multiply(weights, &layer.query, input, queries),
            || {
                multiply(weights, &layer.key, input, keys);
                multiply(weights, &layer.value, input, values);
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
                for head in query.chunks_exact_mut(size) {
                    place(head, layer.query_norm.as_ref(), rotation(row));
                }
                for value in query {
                    *value *= scale;
                }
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
        self.input.write(|input| input.write_rows(&self.attended, weights.heads.queries * weights.heads.size));
        add_product(weights, &layer.output, &self.input, &mut self.residual);
    }

    fn mlp(&mut self, weights: &Weights, layer: &Layer) {
        self.normalise(weights, &layer.mlp_norm);
        let (input, level) = (&self.input, weights.instructions.level());
        let inner = self.inner.parts(input.rows(), layer.up.outputs());
        match &layer.gate {
            Some(gate) => {
                inner.zip(layer.up.parts(input.rows(), &mut self.outputs[0])).for_each(|(inner, (index, up))| {
                    inner.write(|gated| {
                        multiply_part(weights, gate, index, input, gated);
                        multiply_part(weights, &layer.up, index, input, up);
                        kernels::activate(level, weights.nonlinearity, gated, Some(up));
                    });
                })
            }
            None => inner.enumerate().for_each(|(index, inner)| {
                inner.write(|up| {
                    multiply_part(weights, &layer.up, index, input, up);
                    kernels::activate(level, weights.nonlinearity, up, None);
                });
            }),
        }
        add_product(weights, &layer.down, &self.inner, &mut self.residual);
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

fn multiply(weights: &Weights, matrix: &Packed, input: &Input, output: &mut Activations) {
    matrix.parts(input.rows(), output).for_each(|(index, part)| multiply_part(weights, matrix, index, input, part));
}

fn multiply_part(weights: &Weights, matrix: &Packed, index: usize, input: &Input, part: &mut [Line]) {
    part.fill(Line::default());
    matrix.add_product(&weights.memory, index, input, part);
}

fn add_product(weights: &Weights, matrix: &Packed, input: &Input, output: &mut Activations) {
    let parts = matrix.parts(input.rows(), output);
    parts.for_each(|(index, part)| matrix.add_product(&weights.memory, index, input, part));
}
