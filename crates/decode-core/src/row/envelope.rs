//! Exact draws from a softmax by rejection under the groups' maxima, with no exponential per token.

use std::f32::consts::LOG2_E;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16, i32x16};

use super::Scanned;
use super::lanes::{BLOCK, Line, larger, level};
use crate::{Rng, TokenId};

impl Scanned<'_> {
    /// Draws from the softmax at `temperature` over the tokens whose logit is at least `floor`. It takes about 16 tries
    /// at most on average, whatever the row.
    ///
    /// It gives nothing if there is no such token, if the largest logit is infinite, or if the temperature is not a
    /// normal number above 0.
    pub fn draw(&mut self, temperature: f32, floor: f32, rng: &mut Rng) -> Option<TokenId> {
        let (max, floor) = (self.max, floor.max(f32::MIN));
        if !(temperature.is_normal() && temperature > 0.0 && max.is_finite() && max >= floor) {
            return None;
        }
        let (groups, envelope) = (&self.peaks.groups, &mut self.peaks.envelope);
        dispatch!(level(), simd => envelope.cover(simd, groups, max, temperature, floor));
        loop {
            let bits = rng.next_u64();
            let (group, height) = envelope.pick(bits);
            let token = group + (bits % 16) as usize * 16;
            let Some(&logit) = self.row.get(token).filter(|&&logit| logit >= floor) else { continue };
            let power = (f64::from(logit) - f64::from(max)) / f64::from(temperature);
            if rng.uniform() * height < power.exp() {
                return Some(token as TokenId);
            }
        }
    }
}

/// How a [draw](Scanned::draw) measures its groups, for a device that is to draw the same tokens.
///
/// A group is the tokens of one block of 256 whose ids are equal modulo 16, and that remainder is its lane. Groups lie end
/// to end, lane by lane. With each operation rounded to `f32`, a group's power is `(peak / 2 - max / 2) * slope + top`, and
/// at least 126. That times 2^23, read as the bits of an `f32`, rounded down, plus 1, is its height.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heights {
    /// What a power gains for each unit of half a logit.
    pub slope: f32,
    /// The power of the best token.
    pub top: f32,
    /// The weight of a height of 1, which is a power of two.
    pub unit: f32,
}

impl Heights {
    /// For a row of `vocab_size` logits.
    pub fn new(vocab_size: usize, temperature: f32) -> Self {
        // The best token weighs 2^`bits` units, which leaves room for a lane full of them.
        let bits = 29 - vocab_size.div_ceil(BLOCK).max(1).ilog2();
        // Read as a float's bits, a power of two in fixed point gives 1 + f for 2^f: never less, and at most 6% more.
        // The hundredth covers rounding. Logits are halved, so that their difference cannot overflow.
        Self { slope: 2.0 * LOG2_E / temperature, top: (127 + bits) as f32 + 0.01, unit: ((1 << bits) as f32).recip() }
    }
}

/// For each group, a height that none of its tokens' weights passes. Heights are whole numbers of a small unit, so
/// that they add up without rounding.
#[derive(Clone, Debug, Default)]
pub(super) struct Envelope {
    /// Lane by lane, the sum of the heights up to and including each block.
    sums: Vec<Line<i32>>,
    /// The sum of the heights up to and including each lane.
    lane_ends: [u64; 16],
    unit: f64,
}

impl Envelope {
    #[inline(always)]
    fn cover<S: Simd>(&mut self, simd: S, groups: &[Line<f32>], max: f32, temperature: f32, floor: f32) {
        const MANTISSA: f32 = (1 << 23) as f32;
        let Heights { slope, top, unit } = Heights::new(groups.len() * BLOCK, temperature);
        let mut sum = i32x16::splat(simd, 0);
        self.sums.resize(groups.len(), Line([0; 16]));
        for (maxima, sums) in groups.iter().zip(&mut self.sums) {
            let maxima = maxima.load(simd);
            let powers = larger((maxima * 0.5 - max * 0.5) * slope + top, f32x16::splat(simd, 126.0));
            let weights: f32x16<S> = (powers * MANTISSA).to_int::<i32x16<S>>().bitcast();
            sum += maxima.simd_ge(floor).select(weights.to_int::<i32x16<S>>() + 1, i32x16::splat(simd, 0));
            sum.store_array(&mut sums.0);
        }
        let mut end = 0;
        self.lane_ends = sum.to_array().map(|lane| {
            end += lane as u64;
            end
        });
        self.unit = unit.into();
    }

    /// The first token and the height of the group that the upper of these random `bits` fall on.
    #[inline]
    fn pick(&self, bits: u64) -> (usize, f64) {
        let point = ((u128::from(bits >> 4) * u128::from(self.lane_ends[15])) >> 60) as u64;
        let lane = self.lane_ends[..15].partition_point(|&end| end <= point);
        let within = (point - lane.checked_sub(1).map_or(0, |before| self.lane_ends[before])) as i32;
        let block = self.sums.partition_point(|sums| sums.0[lane] <= within);
        let height = self.sums[block].0[lane] - block.checked_sub(1).map_or(0, |before| self.sums[before].0[lane]);
        (block * BLOCK + lane, f64::from(height) * self.unit)
    }
}
