use std::f32::consts::{FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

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
    Silu,
    GeluTanh,
}

/// Applies `function` to `values`, then multiplies them by `factors` if there are any.
pub(crate) fn activate(level: Level, function: Nonlinearity, values: &mut [Line], factors: Option<&[Line]>) {
    dispatch!(level, simd => {
        for (index, line) in values.iter_mut().enumerate() {
            let x = f32x16::load_array_ref(simd, &line.0);
            // Both are x times a logistic function: (1 + tanh(u)) / 2 is the logistic function of 2u.
            let argument = match function {
                Nonlinearity::Silu => x,
                Nonlinearity::GeluTanh => (x * x * x).mul_add(GELU_CUBE, x) * (FRAC_2_SQRT_PI * SQRT_2),
            };
            let y = x / (exp(simd, (-argument).min(GREATEST_EXPONENT)) + 1.0);
            let y = match factors {
                Some(factors) => y * f32x16::load_array_ref(simd, &factors[index].0),
                None => y,
            };
            y.store_array(&mut line.0);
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
