//! The blocks that keep a summary of earlier tokens in place of keys and values.
//!
//! `silu(x)` is `x * sigmoid(x)`, and `softplus(x)` is `ln(1 + exp(x))`. A state is all zeros before the first token.

use super::{Norm, Projection};

/// A causal convolution of each channel with itself: `y[t] = bias + sum(taps[i] * x[t + 1 - taps.len() + i])`.
///
/// Inputs before the first token are 0.
#[derive(Clone, Debug)]
pub struct Convolution {
    /// At least one tap, each with a factor for every channel. The last one is for the token itself.
    pub taps: Vec<Vec<f32>>,
    /// One number per channel.
    pub bias: Option<Vec<f32>>,
}

/// `output(c * convolution(b * u))`, where `[b, c, u] = input(x)`, each `hidden` wide.
#[derive(Clone, Debug)]
pub struct ShortConv {
    /// `3 * hidden` x `hidden`.
    pub input: Projection,
    /// Over `hidden` channels.
    pub convolution: Convolution,
    /// `hidden` x `hidden`.
    pub output: Projection,
}

/// Gated DeltaNet. Each value head keeps a state `S` of `key_dim` x `value_dim` numbers.
///
/// ```text
/// [queries, keys, values] = silu(convolution(input(x)))
/// for each value head h, with g = key_head_of[h] and unit(v) = v / sqrt(dot(v, v) + 1e-6):
///     q = unit(queries[g]) / sqrt(key_dim)
///     k = unit(keys[g])
///     S = S * exp(decay_rates[h] * softplus(step(x)[h]))
///     S = S + outer(k, (values[h] - k S) * sigmoid(strength(x)[h]))
///     y[h] = norm(q S) * silu(gate(x)[h])
/// output(y)
/// ```
#[derive(Clone, Debug)]
pub struct DeltaNet {
    /// The number of query and key heads.
    pub key_heads: usize,
    /// The width of a query or a key.
    pub key_dim: usize,
    /// The number of value heads, a multiple of `key_heads`.
    pub value_heads: usize,
    /// The width of a value.
    pub value_dim: usize,
    /// The key head of each value head. Files order their value heads in different ways.
    pub key_head_of: Vec<usize>,
    /// `2 * key_heads * key_dim + value_heads * value_dim` x `hidden`.
    pub input: Projection,
    /// Over the outputs of `input`.
    pub convolution: Convolution,
    /// `value_heads` x `hidden`, with a bias.
    pub step: Projection,
    /// One negative number for each value head.
    pub decay_rates: Vec<f32>,
    /// `value_heads` x `hidden`.
    pub strength: Projection,
    /// `value_dim` wide, and the same for each head.
    pub norm: Norm,
    /// `value_heads * value_dim` x `hidden`.
    pub gate: Projection,
    /// `hidden` x `value_heads * value_dim`.
    pub output: Projection,
}

/// Mamba2. Each head keeps a state `S` of `state_dim` x `head_dim` numbers.
///
/// ```text
/// [values, keys, queries] = silu(convolution(input(x)))     (the paper's x, B and C)
/// for each head h, with g = h / (heads / groups) and dt = softplus(step(x)[h]):
///     S = S * exp(decay_rates[h] * dt) + outer(keys[g], values[h] * dt)
///     y[h] = (queries[g] S + skip[h] * values[h]) * silu(gate(x)[h])
/// output(y, with norms[g] applied to the heads of each group together)
/// ```
#[derive(Clone, Debug)]
pub struct Mamba2 {
    /// The number of heads.
    pub heads: usize,
    /// The width of a head's values.
    pub head_dim: usize,
    /// The number of keys and of queries, which divides `heads`.
    pub groups: usize,
    /// The width of a key or a query.
    pub state_dim: usize,
    /// `heads * head_dim + 2 * groups * state_dim` x `hidden`.
    pub input: Projection,
    /// Over the outputs of `input`.
    pub convolution: Convolution,
    /// `heads` x `hidden`, with a bias.
    pub step: Projection,
    /// One negative number for each head.
    pub decay_rates: Vec<f32>,
    /// One factor for each head.
    pub skip: Vec<f32>,
    /// `heads * head_dim` x `hidden`.
    pub gate: Projection,
    /// One for each group, `heads / groups * head_dim` wide.
    pub norms: Vec<Norm>,
    /// `hidden` x `heads * head_dim`.
    pub output: Projection,
}
