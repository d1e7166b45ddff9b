use std::collections::HashMap;

use decode_checkpoint::{Attention, KeysAndValues, Rotary};

use super::numbers::{States, dot, normalised, project, sigmoid};

/// The keys and values of earlier blocks, by index.
pub(super) type Caches = HashMap<usize, (States, States)>;

pub(super) fn run(
    block: &Attention,
    rotaries: &[Rotary],
    (index, caches): (usize, &mut Caches),
    input: &States,
) -> States {
    let (size, rotary) = (block.head_dim, block.rotary.map(|index| &rotaries[index]));
    let queries = turned(rotary, size, normalised(&block.query_norm, &project(&block.query, input)));
    let (keys, values) = match &block.keys_and_values {
        KeysAndValues::Own { key, key_norm, value, value_norm } => (
            turned(rotary, size, normalised(key_norm, &project(key, input))),
            normalised(value_norm, &project(value.as_ref().unwrap_or(key), input)),
        ),
        KeysAndValues::Shared { block } => caches[block].clone(),
    };

    let mut outputs = vec![vec![0.0; block.heads * size]; input.len()];
    for (position, output) in outputs.iter_mut().enumerate() {
        let first = block.window.map_or(0, |window| (position + 1).saturating_sub(window));
        let scale = f64::from(block.scale * block.query_growth.map_or(1.0, |growth| growth.at(position)));
        for (head, output) in output.chunks_mut(size).enumerate() {
            let query = &queries[position][head * size..][..size];
            let shared = head / (block.heads / block.kv_heads) * size;
            let weights: Vec<f64> =
                keys[first..=position].iter().map(|key| (scale * dot(query, &key[shared..])).exp()).collect();
            let sink = block.sinks.as_ref().map_or(0.0, |sinks| f64::from(sinks[head]).exp());
            let total = sink + weights.iter().sum::<f64>();
            for (weight, value) in weights.iter().zip(&values[first..]) {
                for dimension in 0..size {
                    output[dimension] += weight / total * value[shared + dimension];
                }
            }
        }
    }
    caches.insert(index, (keys, values));

    if let Some(gate) = &block.gate {
        for (output, gates) in outputs.iter_mut().zip(project(gate, input)) {
            let width = output.len() / gates.len();
            output.iter_mut().enumerate().for_each(|(column, value)| *value *= sigmoid(gates[column / width]));
        }
    }
    project(&block.output, &outputs)
}

/// Turns each head to its position.
fn turned(rotary: Option<&Rotary>, size: usize, mut states: States) -> States {
    let Some(rotary) = rotary else { return states };
    for (position, state) in states.iter_mut().enumerate() {
        for head in state.chunks_mut(size) {
            for (first, frequency) in rotary.frequencies_at(position).enumerate() {
                let (sin, cos) = (position as f64 * f64::from(frequency)).sin_cos();
                let second = first + rotary.frequencies.len();
                let (x, y) = (head[first] * f64::from(rotary.amplitude), head[second] * f64::from(rotary.amplitude));
                (head[first], head[second]) = (x * cos - y * sin, y * cos + x * sin);
            }
        }
    }
    states
}
