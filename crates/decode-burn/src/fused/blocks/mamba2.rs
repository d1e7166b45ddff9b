//! Mamba2.

use decode_checkpoint::Mamba2;

use super::recurrence::Parts;
use crate::fused::kernels::recur::{Rule, Shape, parameters};

pub(super) fn parts(source: &Mamba2) -> Parts<'_> {
    let &Mamba2 {
        heads,
        head_dim: value_dim,
        groups,
        state_dim: key_dim,
        ref input,
        ref convolution,
        ref step,
        ref decay_rates,
        ref skip,
        ref gate,
        ref norms,
        ref output,
    } = source;
    let keys = heads * value_dim;
    let of_head = |head: usize| parameters(decay_rates[head], skip[head], head / (heads / groups));
    Parts {
        shape: Shape { rule: Rule::Sum, heads, key_dim, value_dim, queries: keys + groups * key_dim, keys, values: 0 },
        parameters: (0..heads).flat_map(of_head).collect(),
        recorded: vec![input, step],
        convolution,
        gate,
        norms,
        output,
    }
}
