//! Gated DeltaNet.

use decode_checkpoint::DeltaNet;

use super::recurrence::Parts;
use crate::fused::kernels::recur::{Rule, Shape, parameters};

pub(super) fn parts(source: &DeltaNet) -> Parts<'_> {
    let &DeltaNet {
        key_heads,
        key_dim,
        value_heads: heads,
        value_dim,
        ref key_head_of,
        ref input,
        ref convolution,
        ref step,
        ref decay_rates,
        ref strength,
        ref norm,
        ref gate,
        ref output,
    } = source;
    let keys = key_heads * key_dim;
    Parts {
        shape: Shape { rule: Rule::Delta, heads, key_dim, value_dim, queries: 0, keys, values: 2 * keys },
        parameters: (0..heads).flat_map(|head| parameters(decay_rates[head], 0.0, key_head_of[head])).collect(),
        recorded: vec![input, step, strength],
        convolution,
        gate,
        norms: std::slice::from_ref(norm),
        output,
    }
}
