//! Trained heads, which guess a model's later tokens from its inner states. That model is their *target*.

use decode_core::TokenId;

use super::{Norm, Projection, Residual, Rotary};
use crate::Matrix;

/// The kinds of trained head. Each has been checked against its target's sizes.
#[derive(Clone, Debug)]
pub enum Head {
    /// Multi-token prediction.
    Mtp(Mtp),
    /// Gemma 4's assistant.
    Assistant(Assistant),
    /// Block diffusion.
    DFlash(DFlash),
}

/// One more layer after the target's last. From the state at position `i` and token `i + 1` it predicts token `i + 2`.
///
/// ```text
/// x = fc([embedding_norm(embed(token)), state_norm(state)])
/// x = residual(x), for each of `blocks`, at position i
/// next_state = final_norm(x)
/// logits = output(next_state)
/// ```
///
/// `state` is the target's, after its final norm. Under a guess it is the `next_state` that gave the guess. Tokens are
/// embedded, and logits scaled and capped, as the target does it.
#[derive(Clone, Debug)]
pub struct Mtp {
    /// `vocab_size` x `hidden`, or `None` when the target's serves.
    pub embedding: Option<Matrix>,
    /// Applied to the token's embedding.
    pub embedding_norm: Norm,
    /// Applied to the state.
    pub state_norm: Norm,
    /// `hidden` x `2 * hidden`.
    pub fc: Projection,
    /// Attention with keys and values of its own and one of the target's rotary tables, and then an MLP or experts.
    pub blocks: Vec<Residual>,
    /// Applied after the last block.
    pub final_norm: Norm,
    /// `vocab_size` x `hidden`, or `None` when the target's serves.
    pub output: Option<Matrix>,
}

/// A small model that has only queries, and attends to its target's keys and values. Gemma 4 has one.
///
/// ```text
/// x = input([embed(token), state])
/// x = residual(x), for each of `blocks`
/// y = final_norm(x)
/// logits = output(y)
/// next_state = next_state(y)
/// ```
///
/// At the first level, `token` is the newest one, which the target has not evaluated, and `state` is the target's for
/// the token before it, after its final norm. Under a guess they are that guess, and the `next_state` that gave it. At
/// every level the queries have the newest token's position, and see only the tokens before that one. Tokens are
/// embedded as the target does it. Logits are neither scaled nor capped.
#[derive(Clone, Debug)]
pub struct Assistant {
    /// The width of its own state.
    pub hidden: usize,
    /// `hidden` x twice the target's.
    pub input: Projection,
    /// The tables that turn its queries.
    pub rotaries: Vec<Rotary>,
    /// Attention and MLPs. Keys and values are [shared](super::KeysAndValues::Shared) with one of the target's blocks,
    /// which has a window exactly if this one has. A window here counts the tokens that are seen.
    pub blocks: Vec<Residual>,
    /// Applied after the last block.
    pub final_norm: Norm,
    /// The target's `hidden` x its own.
    pub next_state: Projection,
    /// `vocab_size` x `hidden`.
    pub output: Matrix,
    /// Which rows of `output` are worth computing, if not all.
    pub clusters: Option<Clusters>,
}

/// The vocabulary in groups of one size. Only the tokens of the `active` groups with the highest scores are guessed.
#[derive(Clone, Debug)]
pub struct Clusters {
    /// The number of groups x the head's `hidden`. It takes what the output matrix takes.
    pub scores: Projection,
    /// From 1 to the number of groups.
    pub active: usize,
    /// Every token once, group after group.
    pub tokens: Vec<TokenId>,
}

/// A small model that fills a block of masks after the newest token, all in one pass.
///
/// ```text
/// for each token that the target evaluates:
///     context = context_norm(fc([the target's state at each of `taps`]))
///     each attention block keeps the keys and values that it makes of `context`, without its norm `before`
///
/// x = embedding[token] * embedding_scale, for the newest token and `block_size - 1` masks at the positions after it
/// x = residual(x), for each of `blocks`, whose attention sees what it has kept and the block itself
/// logits = logit_cap * tanh(output(final_norm(x)) * logit_scale / logit_cap)
/// ```
///
/// A mask's logits are those of the token at its own position. Its state is as wide as the target's.
#[derive(Clone, Debug)]
pub struct DFlash {
    /// Indices into the target's blocks, after which its state is taken. That of the last is after the final norm.
    pub taps: Vec<usize>,
    /// `hidden` x `taps.len() * hidden`.
    pub fc: Projection,
    /// Applied to the output of `fc`.
    pub context_norm: Norm,
    /// The tokens of a block, from 2 up.
    pub block_size: usize,
    /// The token that stands for one that is to be guessed.
    pub mask_token: TokenId,
    /// `vocab_size` x `hidden`, or `None` when the target's serves. No norm follows it.
    pub embedding: Option<Matrix>,
    /// Multiplies a token's row of the embedding.
    pub embedding_scale: f32,
    /// The tables that turn its queries and keys.
    pub rotaries: Vec<Rotary>,
    /// Attention with keys and values of its own, and MLPs. A window holds the tokens that are fewer than that many
    /// positions away, on either side.
    pub blocks: Vec<Residual>,
    /// Whether a token sees none of the block after it.
    pub is_causal: bool,
    /// Applied after the last block.
    pub final_norm: Norm,
    /// `vocab_size` x `hidden`, or `None` when the target's serves.
    pub output: Option<Matrix>,
    /// Multiplies the logits, in place of the target's factor.
    pub logit_scale: f32,
    /// The bound that logits approach, in place of the target's.
    pub logit_cap: Option<f32>,
}
