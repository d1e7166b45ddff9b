//! What blocks are made of.

use crate::Matrix;

/// `weight x + bias`.
#[derive(Clone, Debug)]
pub struct Projection {
    /// Outputs x inputs.
    pub weight: Matrix,
    /// One number per output.
    pub bias: Option<Vec<f32>>,
}

/// `normalised(x) * weight + bias`.
#[derive(Clone, Debug)]
pub struct Norm {
    /// How `x` is normalised.
    pub kind: NormKind,
    /// One factor per dimension. It is the whole factor, also where a file stores it less 1, or stores none.
    pub weight: Vec<f32>,
    /// One number per dimension.
    pub bias: Option<Vec<f32>>,
    /// Added under the square root.
    pub epsilon: f32,
}

/// How a [`Norm`] normalises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormKind {
    /// `x / sqrt(mean(x^2) + epsilon)`.
    Rms,
    /// `(x - mean(x)) / sqrt(variance(x) + epsilon)`.
    Layer,
}

/// A function of one number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    /// `x * sigmoid(x)`, where `sigmoid(x)` is `1 / (1 + exp(-x))`.
    Silu,
    /// `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3)))`.
    GeluTanh,
    /// `y * sigmoid(alpha * y)`, where `y = min(x, limit)`.
    ///
    /// It occurs only in an [`Mlp`](super::Mlp) with a gate, and changes the other factor too: `up(x)` becomes
    /// `clamp(up(x), -limit, limit) + 1`.
    ClampedSwiglu {
        /// The sigmoid's steepness.
        alpha: f32,
        /// The bound on both factors.
        limit: f32,
    },
}
