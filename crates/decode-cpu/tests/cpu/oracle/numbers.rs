//! Arithmetic on a vector for each position.

use decode_checkpoint::{Matrix, Norm, NormKind, Projection};

/// One vector for each position.
pub(crate) type States = Vec<Vec<f64>>;

pub(super) fn map(states: &States, function: impl Fn(f64) -> f64) -> States {
    states.iter().map(|state| state.iter().copied().map(&function).collect()).collect()
}

pub(super) fn scaled(states: &States, scale: f32) -> States {
    map(states, |value| value * f64::from(scale))
}

pub(super) fn times(a: &States, b: &States) -> States {
    a.iter().zip(b).map(|(a, b)| a.iter().zip(b).map(|(a, b)| a * b).collect()).collect()
}

pub(super) fn columns(states: &States, first: usize, count: usize) -> States {
    states.iter().map(|state| state[first..][..count].to_vec()).collect()
}

pub(super) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

pub(super) fn silu(x: f64) -> f64 {
    x * sigmoid(x)
}

/// Normalises each piece of each vector that is as wide as the norm.
pub(super) fn normalised<'a>(norm: impl Into<Option<&'a Norm>>, states: &States) -> States {
    let mut states = states.clone();
    if let Some(norm) = norm.into() {
        states
            .iter_mut()
            .flat_map(|state| state.chunks_mut(norm.weight.len()))
            .for_each(|piece| normalise(norm, piece));
    }
    states
}

pub(super) fn normalise(norm: &Norm, values: &mut [f64]) {
    let count = values.len() as f64;
    let mean = if norm.kind == NormKind::Layer { values.iter().sum::<f64>() / count } else { 0.0 };
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    for (index, value) in values.iter_mut().enumerate() {
        let bias = norm.bias.as_ref().map_or(0.0, |bias| f64::from(bias[index]));
        *value = (*value - mean) / (variance + f64::from(norm.epsilon)).sqrt() * f64::from(norm.weight[index]) + bias;
    }
}

pub(super) fn project(projection: &Projection, inputs: &States) -> States {
    let mut outputs = multiply(&projection.weight, inputs);
    if let Some(bias) = &projection.bias {
        add(&mut outputs, &vec![bias.iter().copied().map(f64::from).collect(); inputs.len()]);
    }
    outputs
}

pub(super) fn multiply(matrix: &Matrix, inputs: &States) -> States {
    let weights = numbers(matrix);
    inputs.iter().map(|input| weights.iter().map(|weights| dot(weights, input)).collect()).collect()
}

pub(super) fn numbers(matrix: &Matrix) -> States {
    matrix.to_f32().unwrap().chunks(matrix.cols()).map(|row| row.iter().copied().map(f64::from).collect()).collect()
}

pub(super) fn add(states: &mut States, more: &States) {
    states.iter_mut().flatten().zip(more.iter().flatten()).for_each(|(state, more)| *state += more);
}

/// Indexing is several times faster than iterators in an unoptimised test.
pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (mut sum, mut index) = (0.0, 0);
    while index < a.len() {
        sum += a[index] * b[index];
        index += 1;
    }
    sum
}
