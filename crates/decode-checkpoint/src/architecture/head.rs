//! Trained heads, which guess a model's later tokens from its inner states. That model is their *target*.

use super::{Norm, Projection, Residual};
use crate::Matrix;

/// The kinds of trained head. Each has been checked against its target's sizes.
#[derive(Clone, Debug)]
pub enum Head {
    /// Multi-token prediction.
    Mtp(Mtp),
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
