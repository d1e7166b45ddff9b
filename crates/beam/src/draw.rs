//! The random part of beam sampling.
//!
//! Adding Gumbel noise to every candidate's total and taking the best `k` is the same as drawing `k` of them, without
//! replacement, from the softmax over the totals. A candidate's noise is a hash of the seed, the step, its beam and its
//! token, so it is the same however often, and in whatever order, it is asked for.

use std::f64::consts::LN_2;

use decode_core::TokenId;

use crate::pool::{Candidate, Pool};
use crate::stepper::Live;
use crate::values::Values;

/// SplitMix64's increment.
const GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;

/// Enters every candidate of `parent` for the draw from `pool`.
pub(crate) fn enter(pool: &mut Pool, parent: Live, values: &Values<'_>, noise: Noise) {
    for (token, &key) in (0..).zip(values.keys()).filter(|&(_, &key)| key > f32::NEG_INFINITY) {
        let total = parent.total + f64::from(values.value(key));
        if let Some(noise) = noise.unless_below(token, pool.floor().unwrap_or(f64::MIN) - total)
            && pool.admits(total + f64::from(noise))
        {
            pool.push(Candidate { total, parent: parent.beam, token, key, logprob: values.logprob(token), noise });
        }
    }
}

/// The noise of one beam's candidates in one step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Noise {
    stream: u64,
}

impl Noise {
    pub(crate) fn new(seed: u64, step: usize, beam: usize) -> Self {
        Self { stream: split_mix(split_mix(split_mix(seed, 0), step as u64), beam as u64) }
    }

    /// The noise of `token`, unless it is plainly below `least`. Telling that takes no logarithm, and settles nearly
    /// every token of a row.
    #[inline]
    fn unless_below(self, token: TokenId, least: f64) -> Option<f32> {
        let bits = split_mix(self.stream, token.into());
        // The noise is below -ln(uniform), and the leading zeros bound that.
        if f64::from(bits.leading_zeros() + 1) * LN_2 < least {
            return None;
        }
        // With 52 bits the half is exact, so the number is neither 0 nor 1.
        let uniform = ((bits >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
        let exponential = -(-uniform).ln_1p();
        Some(-exponential.ln() as f32)
    }
}

/// The output number `index` of SplitMix64 from `seed`.
#[inline]
fn split_mix(seed: u64, index: u64) -> u64 {
    let x = seed.wrapping_add(GAMMA.wrapping_mul(index + 1));
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}
