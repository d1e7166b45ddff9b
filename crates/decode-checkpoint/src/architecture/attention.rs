use super::{Norm, Projection};

/// Causal attention, in which each group of query heads shares a head of keys and values.
///
/// ```text
/// for each head h, which reads the key and value head h / (heads / kv_heads):
///     q = rotary(query_norm(query(x)[h])) * query_growth(position)
///     scores[t] = scale * dot(q, keys[t]), for each token t in the window
///     y[h] = sum(softmax(scores, sinks[h])[t] * values[t]) * sigmoid(gate(x)[h])
/// output(y)
/// ```
#[derive(Clone, Debug)]
pub struct Attention {
    /// The number of query heads.
    pub heads: usize,
    /// The number of key and value heads, which divides `heads`.
    pub kv_heads: usize,
    /// The width of a head of queries, keys or values.
    pub head_dim: usize,
    /// `heads * head_dim` x `hidden`.
    pub query: Projection,
    /// `head_dim` wide, and the same for each head.
    pub query_norm: Option<Norm>,
    /// A factor that depends on the query's position.
    pub query_growth: Option<QueryGrowth>,
    /// Where keys and values come from.
    pub keys_and_values: KeysAndValues,
    /// The table in [`Architecture::rotaries`](super::Architecture::rotaries) that turns queries and keys.
    pub rotary: Option<usize>,
    /// Multiplies the scores.
    pub scale: f32,
    /// How many tokens a query sees, its own included. With `None` it sees all earlier ones.
    pub window: Option<usize>,
    /// One more score for each head, which is not scaled. It takes its share of the softmax, and has no value.
    pub sinks: Option<Vec<f32>>,
    /// `heads * head_dim` x `hidden`, or `heads` x `hidden` if one number gates a whole head.
    pub gate: Option<Projection>,
    /// `hidden` x `heads * head_dim`.
    pub output: Projection,
}

/// The source of an [`Attention`] block's keys and values.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly all are of the large variant")]
pub enum KeysAndValues {
    /// For each head, the key is `rotary(key_norm(key(x)[h]))` and the value is `value_norm(value(x)[h])`.
    Own {
        /// `kv_heads * head_dim` x `hidden`.
        key: Projection,
        /// `head_dim` wide.
        key_norm: Option<Norm>,
        /// `kv_heads * head_dim` x `hidden`. With `None`, `key(x)` serves, as it is before its norm and its turn.
        value: Option<Projection>,
        /// `head_dim` wide.
        value_norm: Option<Norm>,
    },
    /// Those of an earlier block, the token's own included. That block has its own, and has the same `kv_heads`,
    /// `head_dim`, `rotary` and `window`.
    Shared {
        /// An index into [`Architecture::blocks`](super::Architecture::blocks).
        block: usize,
    },
}

/// A factor on queries that rises with each `period` of positions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueryGrowth {
    /// How fast it rises.
    pub beta: f32,
    /// How many positions share a factor.
    pub period: usize,
}

impl QueryGrowth {
    /// `1 + beta * ln(1 + floor(position / period))`.
    pub fn at(self, position: usize) -> f32 {
        1.0 + self.beta * ((1 + position / self.period) as f32).ln()
    }
}
