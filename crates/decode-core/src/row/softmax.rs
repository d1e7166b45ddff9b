use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::lanes::{BLOCK, Total, clamp_power, exp, for_each_vector, level};

/// Turns a row's logits into log-probabilities one at a time, with no row written.
///
/// ```
/// let softmax = decode_core::row::LogSoftmax::new(&[3.0, 3.0, f32::NAN]);
/// assert_eq!(softmax.of(3.0), 0.5f32.ln());
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogSoftmax {
    max: f32,
    log_sum: f32,
}

impl LogSoftmax {
    /// Reads the row twice.
    pub fn new(row: &[f32]) -> Self {
        Self::with_max(row, super::max(row))
    }

    /// From what a device has worked out: the row's largest logit, and the logarithm of the sum of `exp(logit - max)`.
    /// If `max` is plus infinity, that sum is the number of such logits.
    pub fn from_parts(max: f32, log_sum: f32) -> Self {
        Self { max, log_sum }
    }

    pub(super) fn with_max(row: &[f32], max: f32) -> Self {
        let sum = if max.is_finite() {
            dispatch!(level(), simd => sum_exp(simd, row, max))
        } else {
            row.iter().filter(|&&logit| logit == max).count() as f64
        };
        Self { max, log_sum: sum.ln() as f32 }
    }

    /// The log-probability of a token of the row that has this logit.
    #[inline]
    pub fn of(&self, logit: f32) -> f32 {
        if logit.is_nan() || logit == f32::NEG_INFINITY {
            f32::NEG_INFINITY
        } else if logit == self.max {
            -self.log_sum
        } else {
            (logit - self.max) - self.log_sum
        }
    }

    /// The logarithm of the sum of the row's exponentials.
    pub fn log_sum_exp(&self) -> f32 {
        self.max + self.log_sum
    }
}

#[inline(always)]
fn sum_exp<S: Simd>(simd: S, row: &[f32], max: f32) -> f64 {
    let mut total = Total::default();
    for stretch in row.chunks(4 * BLOCK) {
        let mut sum = f32x16::splat(simd, 0.0);
        for_each_vector!(simd, stretch, |logits| {
            sum += exp(clamp_power(simd, logits - max));
        });
        total.add(sum);
    }
    total.sum()
}
