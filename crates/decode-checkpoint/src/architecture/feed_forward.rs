//! The blocks that look at one token alone.

use super::{Activation, Norm, Projection};
use crate::Matrix;

/// `down(activation(gate(x)) * up(x))`, or without a gate `down(activation(up(x)))`.
#[derive(Clone, Debug)]
pub struct Mlp {
    /// The MLP's width x `hidden`.
    pub gate: Option<Projection>,
    /// The MLP's width x `hidden`.
    pub up: Projection,
    /// `hidden` x the MLP's width.
    pub down: Projection,
    /// The function between them.
    pub activation: Activation,
}

/// Many MLPs, of which a router picks a few for each token.
///
/// `after(sum(weight[e] * experts[e](before(x)))) + shared(x)`, over the experts `e` that `router` picks from `x`.
#[derive(Clone, Debug)]
pub struct Experts {
    /// Picks and weighs the experts.
    pub router: Router,
    /// Applied to the input of `experts`, and not to that of `router` or `shared`.
    pub before: Option<Norm>,
    /// They all have a gate, and the same shapes and activation.
    pub experts: Vec<Mlp>,
    /// Applied to the weighted sum.
    pub after: Option<Norm>,
    /// An MLP that every token takes.
    pub shared: Option<SharedExpert>,
}

/// Picks the experts of a token from `logits(norm(x))`. Ties go to the lowest index.
#[derive(Clone, Debug)]
pub struct Router {
    /// Applied to the router's input alone.
    pub norm: Option<Norm>,
    /// The number of experts x `hidden`.
    pub logits: Projection,
    /// How many experts a token takes, from 1 to all.
    pub active: usize,
    /// How they are picked and weighed.
    pub routing: Routing,
    /// One factor for each expert, which multiplies its weight last.
    pub scales: Vec<f32>,
}

/// How a [`Router`] turns logits into experts and their weights.
#[derive(Clone, Debug, PartialEq)]
pub enum Routing {
    /// Picks the highest logits. The weights are their softmax.
    Softmax {
        /// Whether the softmax is over the picked logits, so that the weights sum to 1, or over all.
        normalised: bool,
    },
    /// Picks the highest `sigmoid(logit) + bias`. The weights are `sigmoid(logit)`.
    Sigmoid {
        /// One number for each expert.
        bias: Vec<f32>,
        /// Whether the weights are divided by their sum plus 1e-6.
        normalised: bool,
    },
}

/// `after(mlp(before(x))) * sigmoid(gate(x))`.
#[derive(Clone, Debug)]
pub struct SharedExpert {
    /// Applied to the input of `mlp`.
    pub before: Option<Norm>,
    /// Its width can differ from that of the routed experts.
    pub mlp: Mlp,
    /// Applied to the output of `mlp`.
    pub after: Option<Norm>,
    /// 1 x `hidden`.
    pub gate: Option<Projection>,
}

/// A token's further embeddings, `width` numbers for each [`LayerInput`] block.
///
/// Part `i` is `norm(projection(x)[i]) + table[token][i] * table_scale`, where `x` is the state before the first
/// block, and `[i]` stands for the numbers from `i * width` to `(i + 1) * width`.
#[derive(Clone, Debug)]
pub struct LayerInputs {
    /// The width of a part.
    pub width: usize,
    /// `vocab_size` x `parts * width`. It is large and only looked up, so a runner can leave it in its file.
    pub table: Matrix,
    /// Multiplies a row of `table`.
    pub table_scale: f32,
    /// `parts * width` x `hidden`.
    pub projection: Projection,
    /// `width` wide, and the same for each part.
    pub norm: Norm,
}

/// `output(activation(gate(x)) * input)`, where `input` is a part of the token's [`LayerInputs`].
#[derive(Clone, Debug)]
pub struct LayerInput {
    /// Which part it reads.
    pub part: usize,
    /// `width` x `hidden`.
    pub gate: Projection,
    /// The function after `gate`.
    pub activation: Activation,
    /// `hidden` x `width`.
    pub output: Projection,
}
