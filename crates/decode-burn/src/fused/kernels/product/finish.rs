//! What is done to an output before it is written.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use decode_checkpoint::Activation;

use crate::fused::kernels::numbers::sigmoid;

/// What is done to an output once it has its bias, in this order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct After {
    pub(crate) activation: Option<Activation>,
    /// There are two matrices. The first one's output is activated and multiplied by the second one's.
    pub(crate) is_gated: bool,
    pub(crate) scale: f32,
    /// The bound that it approaches, as `cap * tanh(x / cap)`. Minus infinity stays as it is.
    pub(crate) cap: Option<f32>,
    pub(crate) merge: Merge,
}

/// What an output does to the number that the target holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Merge {
    Replace,
    /// The sum is multiplied by `state_scale`.
    Add {
        state_scale: f32,
    },
}

impl Default for After {
    fn default() -> Self {
        Self { activation: None, is_gated: false, scale: 1.0, cap: None, merge: Merge::Replace }
    }
}

// The activations and merges, as a kernel knows them.
const NOTHING: u32 = 0;
const SILU: u32 = 1;
const GELU: u32 = 2;
const CLAMPED: u32 = 3;
const ADD: u32 = 1;

/// Each flag is 0 or 1.
#[derive(CubeLaunch, CubeType)]
pub(crate) struct Finish {
    pub(super) epsilon: f32,
    pub(super) has_bias: u32,
    pub(super) is_gated: u32,
    activation: u32,
    alpha: f32,
    limit: f32,
    scale: f32,
    /// 0 without one.
    cap: f32,
    merge: u32,
    state_scale: f32,
}

impl After {
    pub(crate) fn argument(self, epsilon: f32, has_bias: bool) -> FinishLaunch {
        let (activation, alpha, limit) = match self.activation {
            None => (NOTHING, 0.0, 0.0),
            Some(Activation::Silu) => (SILU, 0.0, 0.0),
            Some(Activation::GeluTanh) => (GELU, 0.0, 0.0),
            Some(Activation::ClampedSwiglu { alpha, limit }) => (CLAMPED, alpha, limit),
        };
        let (merge, state_scale) = match self.merge {
            Merge::Replace => (NOTHING, 1.0),
            Merge::Add { state_scale } => (ADD, state_scale),
        };
        let (has_bias, is_gated, cap) = (has_bias.into(), self.is_gated.into(), self.cap.unwrap_or(0.0));
        FinishLaunch::new(epsilon, has_bias, is_gated, activation, alpha, limit, self.scale, cap, merge, state_scale)
    }
}

/// The output for a sum with its bias. If that is a gate, `partner` is what it multiplies.
#[cube]
pub(crate) fn finished(sum: f32, partner: f32, finish: &Finish) -> f32 {
    let mut number = sum;
    let mut factor = partner;
    if finish.activation == SILU {
        number = sum * sigmoid(sum);
    }
    if finish.activation == GELU {
        // (1 + tanh(y)) / 2 is sigmoid(2y). Some drivers' tanh gives NaN for a large y.
        let twice_root = comptime!(2.0 * f32::sqrt(std::f32::consts::FRAC_2_PI));
        number = sum * sigmoid(twice_root * (sum + 0.044715f32 * sum * sum * sum));
    }
    if finish.activation == CLAMPED {
        number = sum.min(finish.limit);
        number *= sigmoid(finish.alpha * number);
        factor = partner.min(finish.limit).max(-finish.limit) + 1.0f32;
    }
    if finish.is_gated == 1 {
        number *= factor;
    }
    number *= finish.scale;
    if finish.cap != 0.0f32 {
        number = finish.cap * (2.0f32 * sigmoid(2.0f32 * number / finish.cap) - 1.0f32);
    }
    select(u32::reinterpret(sum) == comptime!(f32::NEG_INFINITY.to_bits()), sum, number)
}

/// What `target` is to hold at `place`.
#[cube]
pub(super) fn merged(output: f32, target: &[f32], place: usize, finish: &Finish) -> f32 {
    let mut number = output;
    if finish.merge == ADD {
        number = (target[place] + output) * finish.state_scale;
    }
    number
}
