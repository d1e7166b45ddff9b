//! Sums over a scanned row.

use std::ops::RangeInclusive;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::Scanned;
use super::lanes::{BLOCK, Line, Total, clamp_power, exp, for_each_vector, level};

/// How a softmax is spread. A token's depth is how far its logit lies below the best, over the temperature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    mass: f64,
    mean_depth: f64,
}

impl Spread {
    /// A spread that you have summed yourself.
    pub fn new(mass: f64, mean_depth: f64) -> Self {
        Self { mass, mean_depth }
    }

    /// The sum of the weights, which is 1 over the best token's probability.
    pub fn mass(&self) -> f64 {
        self.mass
    }

    /// The depth to expect of a drawn token.
    pub fn mean_depth(&self) -> f64 {
        self.mean_depth
    }

    /// The entropy in nats.
    pub fn entropy(&self) -> f64 {
        self.mass.ln() + self.mean_depth
    }
}

/// A token's weight is `exp(logit / temperature - max / temperature)`. For these to mean anything, the temperature
/// must be above 0 and `max / temperature` finite.
impl Scanned<'_> {
    /// The spread of the softmax at `temperature`, for one more pass.
    pub fn spread(&self, temperature: f32) -> Spread {
        dispatch!(level(), simd => spread(simd, self.row, Scale::new(self.max, temperature)))
    }

    /// The sum of the weights of the tokens whose logit lies in `logits`. It reads only blocks that can hold one.
    pub fn mass(&self, temperature: f32, logits: RangeInclusive<f32>) -> f64 {
        let (scale, (low, high)) = (Scale::new(self.max, temperature), logits.into_inner());
        dispatch!(level(), simd => mass(simd, self.row, &self.peaks.groups, scale, low.max(f32::MIN), high))
    }

    /// The population standard deviation of the finite logits, unless there are none or their squares overflow.
    pub fn deviation(&self) -> Option<f64> {
        // The second pass is about the mean, so that nothing cancels.
        let (mean, _) = dispatch!(level(), simd => moments(simd, self.row, 0.0));
        let (rest, square) = dispatch!(level(), simd => moments(simd, self.row, mean as f32));
        Some(square - rest * rest).filter(|variance| variance.is_finite()).map(|variance| variance.max(0.0).sqrt())
    }
}

#[derive(Clone, Copy)]
struct Scale {
    temperature: f32,
    top: f32,
}

impl Scale {
    fn new(max: f32, temperature: f32) -> Self {
        Self { temperature, top: max / temperature }
    }

    /// The logarithms of the weights.
    #[inline(always)]
    fn powers<S: Simd>(self, simd: S, logits: f32x16<S>) -> f32x16<S> {
        clamp_power(simd, logits / self.temperature - self.top)
    }
}

#[inline(always)]
fn spread<S: Simd>(simd: S, row: &[f32], scale: Scale) -> Spread {
    let (mut mass, mut moment) = (Total::default(), Total::default());
    for stretch in row.chunks(4 * BLOCK) {
        let (mut weights, mut products) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
        for_each_vector!(simd, stretch, |logits| {
            let powers = scale.powers(simd, logits);
            let weight = exp(powers);
            weights += weight;
            products += weight * powers;
        });
        mass.add(weights);
        moment.add(products);
    }
    Spread { mass: mass.sum(), mean_depth: -moment.sum() / mass.sum() }
}

#[inline(always)]
fn mass<S: Simd>(simd: S, row: &[f32], groups: &[Line<f32>], scale: Scale, low: f32, high: f32) -> f64 {
    let (mut total, zero) = (Total::default(), f32x16::splat(simd, 0.0));
    for (maxima, block) in groups.iter().zip(row.chunks(BLOCK)) {
        if maxima.load(simd).simd_ge(low).any_true() {
            let mut weights = zero;
            for_each_vector!(simd, block, |logits| {
                weights += (logits.simd_ge(low) & logits.simd_le(high)).select(exp(scale.powers(simd, logits)), zero);
            });
            total.add(weights);
        }
    }
    total.sum()
}

/// The mean of the finite logits' distances from `origin`, and of their squares.
#[inline(always)]
fn moments<S: Simd>(simd: S, row: &[f32], origin: f32) -> (f64, f64) {
    let (zero, one) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0));
    let mut totals = [Total::default(); 3];
    for stretch in row.chunks(4 * BLOCK) {
        let (mut counts, mut sums, mut squares) = (zero, zero, zero);
        for_each_vector!(simd, stretch, |logits| {
            let finite = logits.abs().simd_le(f32::MAX);
            let distances = finite.select(logits - origin, zero);
            counts += finite.select(one, zero);
            sums += distances;
            squares += distances * distances;
        });
        totals[0].add(counts);
        totals[1].add(sums);
        totals[2].add(squares);
    }
    let [count, sum, square] = totals.map(|total| total.sum());
    (sum / count, square / count)
}
