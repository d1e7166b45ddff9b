use decode_core::TokenId;

use super::{Attention, DeltaNet, Experts, LayerInput, LayerInputs, Mamba2, Mlp, Norm, Rotary, ShortConv};
use crate::Matrix;

/// A language model as a list of blocks, described in the same way for every family and file format.
///
/// ```text
/// x = embedding_norm(embedding[token] * embedding_scale + positions[position])
/// x = residual(x), for each of `blocks`
/// logits = head(final_norm(x)) * logit_scale
/// logits = logit_cap * tanh(logits / logit_cap)
/// ```
///
/// A part that is `None` is left out. Positions count from 0.
///
/// These types are exhaustive. A runner that takes them apart without `..` stops compiling when the description
/// grows, and so cannot overlook a setting.
#[derive(Clone, Debug)]
pub struct Architecture {
    /// The width of a row of logits, which can differ from the tokenizer's size.
    pub vocab_size: usize,
    /// The most tokens in one sequence.
    pub context: usize,
    /// What changes for sequences of more than `context` tokens, if the model can run them.
    pub long_context: Option<LongContext>,
    /// The width of a token's state.
    pub hidden: usize,
    /// `vocab_size` x `hidden`.
    pub embedding: Matrix,
    /// Multiplies a token's row of `embedding`, but not the logits of a tied head.
    pub embedding_scale: f32,
    /// Applied before the first block.
    pub embedding_norm: Option<Norm>,
    /// Learned positions, `context` x `hidden`.
    pub positions: Option<Matrix>,
    /// The distinct rotary tables. [`Attention::rotary`] is an index into them.
    pub rotaries: Vec<Rotary>,
    /// What the [`Block::LayerInput`] blocks read.
    pub layer_inputs: Option<LayerInputs>,
    /// The blocks, first to last. A transformer's layer is usually two of them.
    pub blocks: Vec<Residual>,
    /// Applied after the last block.
    pub final_norm: Norm,
    /// `vocab_size` x `hidden`, or `None` when `embedding` serves as the head.
    pub head: Option<Matrix>,
    /// Multiplies the logits.
    pub logit_scale: f32,
    /// The bound that logits approach.
    pub logit_cap: Option<f32>,
    /// The tokens whose logits are always minus infinity, rising.
    pub suppressed_tokens: Vec<TokenId>,
}

/// LongRoPE's second set of rotary tables.
///
/// transformers evaluates a sequence again from its start, with these tables, once it outgrows
/// [`Architecture::context`]. Keys of the two sets do not mix, so a runner with one cache picks a set when it loads
/// the model, with [`Architecture::for_context`].
#[derive(Clone, Debug)]
pub struct LongContext {
    /// The most tokens in one sequence with these tables.
    pub context: usize,
    /// They replace [`Architecture::rotaries`], at every position.
    pub rotaries: Vec<Rotary>,
}

/// One step of a token's state: `x = (x + scale * after(block(before(x)))) * state_scale`.
#[derive(Clone, Debug)]
pub struct Residual {
    /// Applied to the block's input.
    pub before: Option<Norm>,
    /// Takes and gives `hidden` numbers.
    pub block: Block,
    /// Applied to the block's output.
    pub after: Option<Norm>,
    /// Multiplies what is added to the state.
    pub scale: f32,
    /// Multiplies the whole state afterwards.
    pub state_scale: f32,
}

/// The kinds of block. In each one's formula, `x` is its input, and `*` between vectors is number by number.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a model has few blocks, and boxes would hinder matching on them")]
pub enum Block {
    /// Keeps keys and values: for every earlier token, for those in a window, or none if it reads another block's.
    Attention(Attention),
    /// Keeps nothing.
    Mlp(Mlp),
    /// Keeps nothing.
    Experts(Experts),
    /// Keeps nothing.
    LayerInput(LayerInput),
    /// Keeps its convolution's last inputs.
    ShortConv(ShortConv),
    /// Keeps its convolution's last inputs, and a state.
    DeltaNet(DeltaNet),
    /// Keeps its convolution's last inputs, and a state.
    Mamba2(Mamba2),
}

impl Architecture {
    /// The model for sequences of up to `tokens`: with its [`LongContext`] if they need that, and else as it is.
    ///
    /// With the long tables, it equals transformers on sequences that are longer than the short context.
    #[must_use]
    pub fn for_context(&self, tokens: usize) -> Self {
        match self.long_context.clone().filter(|_| tokens > self.context) {
            Some(LongContext { context, rotaries }) => Self { context, rotaries, long_context: None, ..self.clone() },
            None => self.clone(),
        }
    }
}

impl Block {
    /// The kind of block in words, for a runner's refusal.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Attention(_) => "attention",
            Self::Mlp(_) => "an MLP",
            Self::Experts(_) => "a mixture of experts",
            Self::LayerInput(_) => "per-layer embeddings",
            Self::ShortConv(_) => "short convolutions",
            Self::DeltaNet(_) => "gated DeltaNet",
            Self::Mamba2(_) => "Mamba2",
        }
    }
}
