//! The whole model in plain f64, with no cache, tile or segment.

use decode_checkpoint::{Activation, Architecture, Layer, Matrix, Norm, NormKind, Positions, Projection};
use decode_core::TokenId;
use decode_cpu::{CacheType, CpuModel, CpuOptions, InstructionSet};

use crate::{chain, open, random_tokens, rows};

/// One vector for each position.
type States = Vec<Vec<f64>>;

/// The logits after each of `tokens`.
pub(crate) fn logits(model: &Architecture, tokens: &[TokenId]) -> States {
    let embedding = numbers(&model.embedding);
    let mut states: States = tokens.iter().map(|&token| embedding[token as usize].clone()).collect();
    if let Positions::Learned(table) = &model.positions {
        add(&mut states, &numbers(table));
    }
    for layer in &model.layers {
        let attended = attention(model, layer, &normalised(&layer.attention_norm, &states));
        add(&mut states, &project(&layer.output, &attended));
        let inner = mlp(model.activation, layer, &normalised(&layer.mlp_norm, &states));
        add(&mut states, &project(&layer.down, &inner));
    }
    multiply(model.head.as_ref().unwrap_or(&model.embedding), &normalised(&model.final_norm, &states))
}

/// The root of the mean squared error of the worst row, as a share of the spread of its logits.
pub(crate) fn worst_error(got: &[Vec<f32>], want: &States) -> f64 {
    assert_eq!(got.len(), want.len());
    let error = |(got, want): (&Vec<f32>, &Vec<f64>)| {
        let differences: Vec<f64> = got.iter().zip(want).map(|(&got, want)| f64::from(got) - want).collect();
        (dot(&differences, &differences) / dot(want, want)).sqrt()
    };
    got.iter().zip(want).map(error).max_by(f64::total_cmp).unwrap().abs()
}

fn attention(model: &Architecture, layer: &Layer, inputs: &States) -> States {
    let size = model.head_dim;
    let queries = placed(model, layer.query_norm.as_ref(), project(&layer.query, inputs));
    let keys = placed(model, layer.key_norm.as_ref(), project(&layer.key, inputs));
    let values = project(&layer.value, inputs);
    let mut outputs = vec![vec![0.0; model.heads * size]; inputs.len()];
    for (position, output) in outputs.iter_mut().enumerate() {
        for (head, output) in output.chunks_mut(size).enumerate() {
            let (query, shared) =
                (&queries[position][head * size..][..size], head / (model.heads / model.kv_heads) * size);
            let score = |key: &Vec<f64>| (dot(query, &key[shared..]) / (size as f64).sqrt()).exp();
            let weights: Vec<f64> = keys[..=position].iter().map(score).collect();
            let total: f64 = weights.iter().sum();
            for (weight, value) in weights.iter().zip(&values) {
                for dimension in 0..size {
                    output[dimension] += weight / total * value[shared + dimension];
                }
            }
        }
    }
    outputs
}

/// Normalises each head, and turns it to its position.
fn placed(model: &Architecture, norm: Option<&Norm>, mut states: States) -> States {
    for (position, state) in states.iter_mut().enumerate() {
        for head in state.chunks_mut(model.head_dim) {
            if let Some(norm) = norm {
                normalise(norm, head);
            }
            let Positions::Rotary(frequencies) = &model.positions else { continue };
            for (first, &frequency) in frequencies.iter().enumerate() {
                let (second, (sin, cos)) =
                    (first + frequencies.len(), (position as f64 * f64::from(frequency)).sin_cos());
                (head[first], head[second]) =
                    (head[first] * cos - head[second] * sin, head[second] * cos + head[first] * sin);
            }
        }
    }
    states
}

fn mlp(activation: Activation, layer: &Layer, inputs: &States) -> States {
    let activate = |x: f64| match activation {
        Activation::Silu => x / (1.0 + (-x).exp()),
        _ => x / 2.0 * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
    };
    let mut ups = project(&layer.up, inputs);
    match &layer.gate {
        Some(gate) => {
            let gates = project(gate, inputs).concat();
            ups.iter_mut().flatten().zip(gates).for_each(|(up, gate)| *up *= activate(gate));
        }
        None => ups.iter_mut().flatten().for_each(|up| *up = activate(*up)),
    }
    ups
}

fn normalised(norm: &Norm, states: &States) -> States {
    let mut states = states.clone();
    states.iter_mut().for_each(|state| normalise(norm, state));
    states
}

fn normalise(norm: &Norm, values: &mut [f64]) {
    let count = values.len() as f64;
    let mean = if norm.kind == NormKind::Layer { values.iter().sum::<f64>() / count } else { 0.0 };
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    for (index, value) in values.iter_mut().enumerate() {
        let bias = norm.bias.as_ref().map_or(0.0, |bias| f64::from(bias[index]));
        *value = (*value - mean) / (variance + f64::from(norm.epsilon)).sqrt() * f64::from(norm.weight[index]) + bias;
    }
}

fn project(projection: &Projection, inputs: &States) -> States {
    let mut outputs = multiply(&projection.weight, inputs);
    if let Some(bias) = &projection.bias {
        add(&mut outputs, &vec![bias.iter().copied().map(f64::from).collect(); inputs.len()]);
    }
    outputs
}

fn multiply(matrix: &Matrix, inputs: &States) -> States {
    let weights = numbers(matrix);
    inputs.iter().map(|input| weights.iter().map(|weights| dot(weights, input)).collect()).collect()
}

fn numbers(matrix: &Matrix) -> States {
    matrix.to_f32().unwrap().chunks(matrix.cols()).map(|row| row.iter().copied().map(f64::from).collect()).collect()
}

fn add(states: &mut States, more: &States) {
    states.iter_mut().flatten().zip(more.iter().flatten()).for_each(|(state, more)| *state += more);
}

/// Indexing is several times faster than iterators in an unoptimised test.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (mut sum, mut index) = (0.0, 0);
    while index < a.len() {
        sum += a[index] * b[index];
        index += 1;
    }
    sum
}

#[test]
fn attention_past_one_segment_matches_the_oracle_with_either_cache() {
    // Between them: shared heads of keys, scaled frequencies, norms of heads, and a head as wide as a panel.
    for (name, len) in [("llama3", 400), ("qwen3", 270)] {
        let (checkpoint, tokens) = (open(name), random_tokens(5, len));
        let want = logits(checkpoint.architecture(), &tokens);
        for set in InstructionSet::available() {
            for (cache_type, tolerance) in [(CacheType::F32, 2e-5), (CacheType::F16, 5e-3)] {
                let options = CpuOptions::new().threads(1).instruction_set(set).cache_type(cache_type);
                let got = rows(&mut CpuModel::load_with(&checkpoint, &options).unwrap(), &chain(&tokens, None));
                let error = worst_error(&got, &want);
                assert!(error < tolerance, "{name} on {} with {cache_type:?}: {error}", set.name());
            }
        }
    }
}
