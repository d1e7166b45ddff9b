//! What a head must have in common with its target.

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;

use crate::{Architecture, Attention, Block, Error, Result};

/// Refuses a head that was made for a model with another `what`.
pub(super) fn check<T: PartialEq + Display>(what: &str, of_head: T, of_target: T) -> Result<()> {
    if of_head == of_target {
        return Ok(());
    }
    Err(for_another_model(format!("its {what} is {of_head}, and the model's is {of_target}")))
}

pub(super) fn for_another_model(why: impl Display) -> Error {
    problem(format!("it was made for another model: {why}"))
}

/// [`refusal`](super::refusal) adds the path.
pub(super) fn problem(problem: impl Into<String>) -> Error {
    Error::BadHead { path: PathBuf::new(), problem: problem.into() }
}

/// Whether a head's attention can stand in for the target's, or read its keys and values.
pub(super) fn check_keys((kv_heads, head_dim): (usize, usize), of_target: &Attention) -> Result<()> {
    check("number of key and value heads", kv_heads, of_target.kv_heads)?;
    check("width of an attention head", head_dim, of_target.head_dim)
}

/// The blocks of each layer. A layer starts with the block that looks at other tokens.
pub(super) fn layers(model: &Architecture) -> Vec<Range<usize>> {
    let mut layers: Vec<Range<usize>> = Vec::new();
    for (index, residual) in model.blocks.iter().enumerate() {
        match (&residual.block, layers.last_mut()) {
            (Block::Mlp(_) | Block::Experts(_) | Block::LayerInput(_), Some(layer)) => layer.end += 1,
            _ => layers.push(index..index + 1),
        }
    }
    layers
}
