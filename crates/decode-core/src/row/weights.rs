//! Sums over a scanned row, and draws from it. A token's weight is `exp(logit / t - max / t)`, so the best has 1.

use std::ops::RangeInclusive;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::Scanned;
use super::lanes::{BLOCK, LOWEST_POWER, Total, exp, for_each_vector, larger, level};
use crate::{Rng, TokenId};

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

    /// Draws one of the tokens whose logit is at least `floor`, in proportion to their weights, unless there is none.
    ///
    /// It picks a group by its maximum and a token within it, and accepts that by its share of the maximum. That is
    /// exact, and takes at most 16 tries on average whatever the row.
    pub fn draw(&mut self, temperature: f32, floor: f32, rng: &mut Rng) -> Option<TokenId> {
        let (scale, floor) = (Scale::new(self.max, temperature), floor.max(f32::MIN));
        if !(temperature > 0.0 && scale.top.is_finite() && self.max >= floor) {
            return None;
        }
        let (groups, envelope) = (&self.peaks.groups, &mut self.peaks.envelope);
        dispatch!(level(), simd => envelope.cover(simd, groups, scale, floor));
        loop {
            let group = envelope.pick(rng.uniform());
            // The whole part picks the token, and the fraction decides.
            let place = rng.uniform() * 16.0;
            let token = group / 16 * BLOCK + group % 16 + place as usize * 16;
            let Some(&logit) = self.row.get(token).filter(|&&logit| logit >= floor) else { continue };
            let power = f64::from(logit / temperature - groups[group] / temperature);
            let chance = place - f64::from(place as u8);
            // e^x is below 1 / (1 - x), which rules most tokens out without an exponential.
            if chance * (1.0 - power) < 1.0 && chance < power.exp() {
                return Some(token as TokenId);
            }
        }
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
    fn powers<S: Simd>(self, logits: f32x16<S>) -> f32x16<S> {
        if self.temperature == 1.0 { logits - self.top } else { logits / self.temperature - self.top }
    }
}

/// The weights of the groups' maxima, laid end to end.
#[derive(Clone, Debug, Default)]
pub(super) struct Envelope {
    /// Where each block with any weight ends.
    ends: Vec<f64>,
    /// Each such block's index, and the weights of its groups.
    blocks: Vec<(usize, [f32; 16])>,
}

impl Envelope {
    #[inline(always)]
    fn cover<S: Simd>(&mut self, simd: S, groups: &[f32], scale: Scale, floor: f32) {
        self.ends.clear();
        self.blocks.clear();
        self.ends.reserve(groups.len() / 16);
        self.blocks.reserve(groups.len() / 16);
        let mut end = 0.0;
        for (block, maxima) in groups.as_chunks::<16>().0.iter().enumerate() {
            let maxima = f32x16::load_array_ref(simd, maxima);
            let live = maxima.simd_ge(floor);
            if live.any_true() {
                let weights = live.select(exp(simd, scale.powers(maxima)), f32x16::splat(simd, 0.0)).to_array();
                let halves: [f32; 8] = std::array::from_fn(|lane| weights[lane] + weights[lane + 8]);
                let [a, b, c, d]: [f32; 4] = std::array::from_fn(|lane| halves[lane] + halves[lane + 4]);
                end += f64::from((a + c) + (b + d));
                self.ends.push(end);
                self.blocks.push((block, weights));
            }
        }
    }

    /// The group that `uniform`, in `[0, 1)`, falls on.
    #[inline]
    fn pick(&self, uniform: f64) -> usize {
        let last = self.ends.len() - 1;
        let point = uniform * self.ends[last];
        let index = self.ends[..last].partition_point(|&end| end <= point);
        let (block, weights) = &self.blocks[index];
        let within = (point - index.checked_sub(1).map_or(0.0, |before| self.ends[before])) as f32;
        let (mut end, mut lane) = (0.0, 0);
        for weight in &weights[..15] {
            end += weight;
            lane += usize::from(end <= within);
        }
        block * 16 + lane
    }
}

#[inline(always)]
fn spread<S: Simd>(simd: S, row: &[f32], scale: Scale) -> Spread {
    let (mut mass, mut moment) = (Total::default(), Total::default());
    for stretch in row.chunks(4 * BLOCK) {
        let (mut weights, mut products) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
        for_each_vector!(simd, stretch, |logits| {
            let powers = larger(scale.powers(logits), f32x16::splat(simd, LOWEST_POWER));
            let weight = exp(simd, powers);
            weights += weight;
            products += weight * powers;
        });
        mass.add(weights);
        moment.add(products);
    }
    Spread { mass: mass.sum(), mean_depth: -moment.sum() / mass.sum() }
}

#[inline(always)]
fn mass<S: Simd>(simd: S, row: &[f32], groups: &[f32], scale: Scale, low: f32, high: f32) -> f64 {
    let (mut total, zero) = (Total::default(), f32x16::splat(simd, 0.0));
    for (maxima, block) in groups.as_chunks::<16>().0.iter().zip(row.chunks(BLOCK)) {
        if f32x16::load_array_ref(simd, maxima).simd_ge(low).any_true() {
            let mut weights = zero;
            for_each_vector!(simd, block, |logits| {
                weights += (logits.simd_ge(low) & logits.simd_le(high)).select(exp(simd, scale.powers(logits)), zero);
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
