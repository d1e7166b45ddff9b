//! What is done to an output before it is written.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use super::kernel::Sizes;
use crate::fused::kernels::numbers::Quad;

/// Each flag is 0 or 1.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Finish {
    pub(super) epsilon: f32,
    has_bias: u32,
    is_silu: u32,
    is_gelu: u32,
    is_gated: u32,
    is_residual: u32,
}

/// Finishes four outputs of a row, from output `first` on, and writes those that exist.
#[cube]
pub(super) fn write(
    outputs: Quad,
    bias: &[f32],
    target: &mut [f32],
    row: usize,
    first: usize,
    sizes: &Sizes,
    finish: &Finish,
) {
    let mut gate = 0.0f32;
    #[unroll]
    for lane in 0..4usize {
        if first + lane < sizes.outputs {
            let output = sizes.first_output + first + lane;
            let mut number = outputs.extract(lane);
            if finish.has_bias == 1 {
                number += bias[output];
            }
            if finish.is_gated == 0 {
                number = activate(number, finish);
                if finish.is_residual == 1 {
                    number += target[row * sizes.width + output];
                }
                target[row * sizes.width + output] = number;
            } else if comptime!(lane % 2 == 0) {
                gate = activate(number, finish);
            } else {
                target[row * sizes.width + output / 2] = gate * number;
            }
        }
    }
}

#[cube]
fn activate(x: f32, finish: &Finish) -> f32 {
    let mut activated = x;
    if finish.is_silu == 1 {
        activated = x * sigmoid(x);
    }
    if finish.is_gelu == 1 {
        // (1 + tanh(y)) / 2 is sigmoid(2y). Some drivers' tanh gives NaN for a large y.
        let twice_root = comptime!(2.0 * f32::sqrt(std::f32::consts::FRAC_2_PI));
        activated = x * sigmoid(twice_root * (x + 0.044715f32 * x * x * x));
    }
    activated
}

#[cube]
fn sigmoid(x: f32) -> f32 {
    // A shader need not handle infinity, so the power stays finite.
    1.0f32 / (1.0f32 + (-x).min(80.0f32).exp())
}
