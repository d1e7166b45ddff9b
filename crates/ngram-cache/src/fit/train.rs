//! Gradient descent for either network.

use std::fmt::Write;

use decode_core::Rng;

use super::{Fitted, Losses};

const BATCH: usize = 128;
/// The rate rises from 0 over this many batches, while Adam's estimates settle, and then falls to 0 at the end.
const WARM_UP: f32 = 200.0;
/// The weights of the newest gradient in Adam's running mean, and mean square.
const MEAN_RATE: f32 = 0.1;
const SQUARE_RATE: f32 = 0.01;
/// Keeps both of those away from 0 and from the slow, subnormal floats.
const TINY: f32 = 1e-12;
/// Weights start in this range. It leans a little above 0, so that few units start dead.
const FIRST_WEIGHTS: (f32, f32) = (-0.18, 0.22);
/// A token that nothing named is charged as one of this many.
pub(super) const UNNAMED_TOKENS: f32 = 1000.0;

pub(super) trait Network {
    type Example;

    const EPOCHS: usize;
    const LEARNING_RATE: f32;
    const WEIGHT_DECAY: f32;

    fn zero() -> Self;

    fn weights(&mut self) -> impl Iterator<Item = &mut f32>;

    /// The chance that it gives to the token that came.
    fn chance(&self, example: &Self::Example) -> f32;

    /// Adds the gradient of minus the logarithm of that chance.
    fn add_gradient(&self, example: &Self::Example, gradient: &mut Self);

    /// The text of its `weights.rs`, after the header.
    fn source(&self) -> String;
}

/// The examples from one corpus.
pub(super) struct Examples<E> {
    pub(super) fitted: Vec<E>,
    pub(super) held_out: Vec<E>,
}

impl<E> Examples<E> {
    pub(super) fn new() -> Self {
        Self { fitted: Vec::new(), held_out: Vec::new() }
    }

    pub(super) fn part(&mut self, held_out: bool) -> &mut Vec<E> {
        if held_out { &mut self.held_out } else { &mut self.fitted }
    }
}

pub(super) fn fit<N: Network>(corpora: &[Examples<N::Example>]) -> Fitted {
    let network = descend::<N>(corpora);
    let losses = corpora.iter().map(|Examples { fitted, held_out }| Losses {
        fitted: loss(&network, fitted),
        held_out: loss(&network, held_out),
        unfitted: loss(&N::zero(), held_out),
    });
    Fitted { source: format!("//! Written by `cargo xtask fit`.\n\n{}", network.source()), losses: losses.collect() }
}

/// AdamW. A corpus is drawn from in proportion to the square root of its size, so that no kind of traffic dominates.
fn descend<N: Network>(corpora: &[Examples<N::Example>]) -> N {
    let mut rng = Rng::new(0);
    let (mut network, mut mean, mut square) = (N::zero(), N::zero(), N::zero());
    let (low, high) = FIRST_WEIGHTS;
    for weight in network.weights() {
        *weight = low + (high - low) * rng.uniform() as f32;
    }
    let lots = corpora.iter().flat_map(|corpus| std::iter::repeat_n(&corpus.fitted, corpus.fitted.len().isqrt()));
    let lots: Vec<_> = lots.collect();
    let steps = N::EPOCHS * corpora.iter().map(|corpus| corpus.fitted.len()).sum::<usize>() / BATCH;
    for step in 0..steps {
        let mut gradient = N::zero();
        for _ in 0..BATCH {
            let examples = lots[rng.next_u64() as usize % lots.len()];
            network.add_gradient(&examples[rng.next_u64() as usize % examples.len()], &mut gradient);
        }
        let rate = N::LEARNING_RATE * (1.0 - step as f32 / steps as f32) * (step as f32 / WARM_UP).min(1.0);
        let moments = mean.weights().zip(square.weights());
        for ((weight, slope), (mean, square)) in network.weights().zip(gradient.weights()).zip(moments) {
            *mean += MEAN_RATE * (*slope + TINY - *mean);
            *square += SQUARE_RATE * (*slope * *slope + TINY - *square);
            *weight -= rate * (*mean / square.sqrt() + N::WEIGHT_DECAY * *weight);
        }
    }
    network
}

fn loss<N: Network>(network: &N, examples: &[N::Example]) -> f64 {
    examples.iter().map(|example| -f64::from(network.chance(example)).ln()).sum::<f64>() / examples.len() as f64
}

/// Adds a layer's gradient, from its `inputs` and the `errors` of its sums. A row after the inputs' is a bias.
#[inline(always)]
pub(super) fn add_outer_product<const N: usize>(rows: &mut [[f32; N]], inputs: &[f32], errors: &[f32; N]) {
    for (row, input) in rows.iter_mut().zip(inputs.iter().chain(&[1.0])) {
        for (sum, error) in row.iter_mut().zip(errors) {
            *sum += input * error;
        }
    }
}

/// A field of a struct literal.
pub(super) fn field_source<const N: usize>(name: &str, rows: &[[f32; N]]) -> String {
    let mut source = format!("    {name}: [\n");
    for row in rows {
        let weights = row.map(|weight| format!("{weight:6.3}"));
        writeln!(source, "        [{}],", weights.join(", ")).expect("a string takes any text");
    }
    source + "    ],\n"
}
