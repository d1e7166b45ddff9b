use burn::tensor::Tensor;
use decode_core::{Limits, Result};

use crate::Pass;

/// The layers of a language model. [`BurnModel`](crate::BurnModel) adds the KV cache and the tree of tokens.
///
/// To wrap a Burn module, replace its attention with [`Pass::attend`]; `examples/own_module.rs` shows how. Nodes must
/// meet nowhere else: neighbours in a pass need not be neighbours in a sequence.
pub trait Network {
    /// The width of a row of logits, the context, and any other limit.
    fn limits(&self) -> Limits;

    /// Runs the layers on the nodes of `pass`, and returns their last states as `[nodes, width]`.
    fn states(&self, pass: &mut Pass<'_>) -> Result<Tensor<2>>;

    /// Turns some of those states into logits, as `[rows, vocab_size]`.
    fn logits(&self, states: Tensor<2>) -> Result<Tensor<2>>;

    /// The logits of its trained head after each node of `pass`, as `[nodes, vocab_size]`, for
    /// [`Model::guess`](decode_core::Model::guess). By default it has no head.
    fn guess(&self, pass: &mut Pass<'_>) -> Result<Option<Tensor<2>>> {
        let _ = pass;
        Ok(None)
    }
}
