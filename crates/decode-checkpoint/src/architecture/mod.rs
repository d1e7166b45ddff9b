mod config;
mod feature;
mod gpt2;
mod llama;
mod rotary;
mod window;

use std::path::Path;

use decode_core::TokenId;
use decode_files::Object;

pub(crate) use self::config::{Config, Family};
pub use self::feature::Feature;
pub(crate) use self::rotary::Rotary;
use crate::weights::Tensors;
use crate::{Matrix, Result};

/// A decoder-only transformer, described in the same way for every supported model.
///
/// A token's state starts as its row of `embedding`, passes through `layers` and `final_norm`, and is multiplied by
/// `head` to give the logits.
///
/// The description can grow, so a runner starts by calling [`check_features`](Self::check_features).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Architecture {
    /// The width of a row of logits, which can differ from the tokenizer's size.
    pub vocab_size: usize,
    /// The most tokens in one sequence.
    pub context: usize,
    /// The width of a token's state.
    pub hidden: usize,
    /// The number of query heads.
    pub heads: usize,
    /// The number of key and value heads. Each serves `heads / kv_heads` neighbouring query heads.
    pub kv_heads: usize,
    /// The width of a head. Attention scores are divided by its square root.
    pub head_dim: usize,
    /// `vocab_size` x `hidden`.
    pub embedding: Matrix,
    /// How a token's position enters.
    pub positions: Positions,
    /// The activation in each layer's MLP.
    pub activation: Activation,
    /// The layers, first to last.
    pub layers: Vec<Layer>,
    /// Applied after the last layer.
    pub final_norm: Norm,
    /// `vocab_size` x `hidden`, or `None` when `embedding` serves as the head.
    pub head: Option<Matrix>,
    /// The tokens whose logits are always minus infinity, rising. See [`Feature::SuppressedTokens`].
    pub suppressed_tokens: Vec<TokenId>,
}

/// How a model knows a token's position.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Positions {
    /// `head_dim / 2` inverse frequencies, already scaled. In each query and key head, dimensions `i` and
    /// `i + head_dim / 2` turn together by the position times frequency `i`.
    Rotary(Vec<f32>),
    /// `context` x `hidden`. The position's row is added to the token's embedding.
    Learned(Matrix),
}

/// The function inside an MLP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activation {
    /// `x / (1 + exp(-x))`.
    Silu,
    /// `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3)))`.
    GeluTanh,
}

/// Attention, then an MLP. Each reads a normalised copy of the state, and adds its result to the state.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layer {
    /// Applied before `query`, `key` and `value`.
    pub attention_norm: Norm,
    /// `heads * head_dim` x `hidden`.
    pub query: Projection,
    /// `kv_heads * head_dim` x `hidden`.
    pub key: Projection,
    /// `kv_heads * head_dim` x `hidden`.
    pub value: Projection,
    /// `hidden` x `heads * head_dim`.
    pub output: Projection,
    /// Applied to each query head before it is turned.
    pub query_norm: Option<Norm>,
    /// Applied to each key head before it is turned.
    pub key_norm: Option<Norm>,
    /// Applied before `gate` and `up`.
    pub mlp_norm: Norm,
    /// With a gate the MLP is `down(activation(gate(x)) * up(x))`, and without one `down(activation(up(x)))`.
    pub gate: Option<Projection>,
    /// The MLP's width x `hidden`.
    pub up: Projection,
    /// `hidden` x the MLP's width.
    pub down: Projection,
}

/// `weight * x + bias`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Projection {
    /// Outputs x inputs.
    pub weight: Matrix,
    /// One number per output.
    pub bias: Option<Vec<f32>>,
}

/// `normalised(x) * weight + bias`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Norm {
    /// How `x` is normalised.
    pub kind: NormKind,
    /// One factor per dimension.
    pub weight: Vec<f32>,
    /// One number per dimension.
    pub bias: Option<Vec<f32>>,
    /// Added under the square root.
    pub epsilon: f32,
}

/// How a [`Norm`] normalises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NormKind {
    /// `x / sqrt(mean(x^2) + epsilon)`.
    Rms,
    /// `(x - mean(x)) / sqrt(variance(x) + epsilon)`.
    Layer,
}

impl Architecture {
    pub(crate) fn read(json: &Object, folder: &Path) -> Result<Self> {
        let config = Config::read(json)?;
        match config.family {
            Family::Gpt2 => gpt2::read(&config, Tensors::open(folder, "transformer.")?),
            Family::Llama | Family::Mistral | Family::Qwen2 | Family::Qwen3 => {
                llama::read(&config, Tensors::open(folder, "model.")?)
            }
        }
    }

    /// Puts a family's parts together with the embedding, stored as `embedding_name`, and the head.
    fn assemble(
        config: &Config,
        mut tensors: Tensors,
        embedding_name: &str,
        positions: Positions,
        layers: Vec<Layer>,
        final_norm: Norm,
    ) -> Result<Self> {
        const HEAD: &str = "lm_head.weight";
        let &Config { vocab_size, context, hidden, heads, kv_heads, head_dim, activation, tied, .. } = config;
        // A tied matrix is stored under either name, or under both.
        let only_head = tied && tensors.contains(HEAD) && !tensors.contains(embedding_name);
        let embedding = tensors.matrix(if only_head { HEAD } else { embedding_name }, vocab_size, hidden)?;
        let mut head = None;
        if !tied || tensors.contains(HEAD) {
            let stored = tensors.matrix(HEAD, vocab_size, hidden)?;
            head = (!tied || !stored.looks_like(&embedding)?).then_some(stored);
        }
        Ok(Self {
            vocab_size,
            context,
            hidden,
            heads,
            kv_heads,
            head_dim,
            embedding,
            positions,
            activation,
            layers,
            final_norm,
            head,
            suppressed_tokens: Vec::new(),
        })
    }
}
