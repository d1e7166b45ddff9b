use std::f32::consts::{FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use decode_checkpoint::Activation;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, u32x16};

use super::ROUND;
use crate::activations::Line;

/// e to this power is too small to change a sum, and large enough that products with it stay clear of slow subnormal
/// numbers.
pub(crate) const LEAST_EXPONENT: f32 = -60.0;
/// e to this power is still finite.
const GREATEST_EXPONENT: f32 = 87.0;
/// The weight of the cube in GELU's approximation by tanh.
const GELU_CUBE: f32 = 0.044_715;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Nonlinearity {
    Activation(Activation),
    Sigmoid,
}

impl Nonlinearity {
    pub(crate) const SILU: Self = Self::Activation(Activation::Silu);
}

/// Applies `function` to `values`, then multiplies them by `factors` if there are any.
pub(crate) fn activate(level: Level, function: Nonlinearity, values: &mut [Line], factors: Option<&[Line]>) {
    dispatch!(level, simd => {
        for (index, line) in values.iter_mut().enumerate() {
            let x = f32x16::load_array_ref(simd, &line.0);
            let mut factor = match factors {
                Some(factors) => f32x16::load_array_ref(simd, &factors[index].0),
                None => f32x16::splat(simd, 1.0),
            };
            // All are something times a logistic function: (1 + tanh(u)) / 2 is the logistic function of 2u.
            let (numerator, argument) = match function {
                Nonlinearity::Sigmoid => (f32x16::splat(simd, 1.0), x),
                Nonlinearity::Activation(Activation::Silu) => (x, x),
                Nonlinearity::Activation(Activation::GeluTanh) => {
                    (x, (x * x * x).mul_add(GELU_CUBE, x) * (FRAC_2_SQRT_PI * SQRT_2))
                }
                Nonlinearity::Activation(Activation::ClampedSwiglu { alpha, limit }) => {
                    factor = at_most(-at_most(-factor, limit), limit) + 1.0;
                    (at_most(x, limit), at_most(x, limit) * alpha)
                }
            };
            (numerator / (exp(simd, at_most(-argument, GREATEST_EXPONENT)) + 1.0) * factor).store_array(&mut line.0);
        }
    });
}

/// Unlike `min`, it keeps NaN on every processor.
#[inline(always)]
fn at_most<S: Simd>(x: f32x16<S>, limit: f32) -> f32x16<S> {
    x.simd_gt(limit).select(f32x16::splat(x.simd, limit), x)
}

/// Turns each x into `scale * x`, and with a cap then into `cap * tanh(x / cap)`.
pub(crate) fn scale_and_cap(level: Level, values: &mut [Line], scale: f32, cap: Option<f32>) {
    dispatch!(level, simd => {
        for line in values {
            let mut x = f32x16::load_array_ref(simd, &line.0) * scale;
            if let Some(cap) = cap {
                let power = exp(simd, at_most(x * (2.0 / cap), GREATEST_EXPONENT));
                // The last term keeps NaN, which `exp` may lose.
                x = (power - 1.0) / (power + 1.0) * cap + x * 0.0;
            }
            x.store_array(&mut line.0);
        }
    });
}

/// Turns each of `sums` into `(sum + scale * term) * sum_scale`.
pub(crate) fn add_scaled<'a>(
    level: Level,
    (sums, sum_scale): (impl Iterator<Item = &'a mut Line>, f32),
    (terms, scale): (impl Iterator<Item = &'a Line>, f32),
) {
    dispatch!(level, simd => {
        for (sum, term) in sums.zip(terms) {
            let added = f32x16::load_array_ref(simd, &term.0).mul_add(scale, f32x16::load_array_ref(simd, &sum.0));
            (added * sum_scale).store_array(&mut sum.0);
        }
    });
}

/// e^x to about 2e-7 of the value, for x up to [`GREATEST_EXPONENT`]. An x below [`LEAST_EXPONENT`] counts as that.
#[inline(always)]
pub(super) fn exp<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    // ln 2 in two parts, the first so short that its multiples are exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    let x = f32x16::splat(simd, LEAST_EXPONENT).max(x);
    let shifted = x.mul_add(LOG2_E, ROUND);
    let power = shifted - ROUND;
    let rest = power.mul_add(-LN_2_LOW, power.mul_add(-LN_2_HIGH, x));
    let mut series = f32x16::splat(simd, 1.0 / 720.0);
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(rest, coefficient);
    }
    series * ((shifted.bitcast::<u32x16<S>>() + 127) << 23).bitcast::<f32x16<S>>()
}
