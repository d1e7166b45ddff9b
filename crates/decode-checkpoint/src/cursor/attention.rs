use decode_files::FileError;

use super::Weights;
use crate::config::AttentionShape;
use crate::weights::Order;
use crate::{Attention, Error, KeysAndValues, Norm, Projection, Result};

impl Weights<'_> {
    /// Attention to all earlier tokens, without positions or norms, and with the usual scale.
    pub(crate) fn attention(&self, shape: AttentionShape) -> Result<Attention> {
        let AttentionShape { heads, kv_heads, head_dim, .. } = shape;
        let (queries, keys) = (heads * head_dim, kv_heads * head_dim);
        let query_rows = if shape.gated_queries { 2 * queries } else { queries };
        let parts = [("q_proj", query_rows), ("k_proj", keys), ("v_proj", keys)];
        let [mut query, mut key, value] = self.projections("qkv_proj", parts, shape.input_bias)?;
        if let Some(order) = self.order_in_heads(head_dim)? {
            (query, key) = (query.view(0, queries, order), key.view(0, keys, order));
        }
        let mut gate = None;
        if shape.gated_queries {
            let [queries, gates] = query.deinterleave(head_dim);
            (query, gate) = (queries, Some(gates));
        }
        let output = self.projection(shape.output_name, self.hidden, queries, shape.output_bias)?;
        Ok(Attention { gate, ..Attention::new(shape, query, KeysAndValues::new(key, Some(value)), output) })
    }

    /// The same, with a norm for queries and one for keys.
    pub(crate) fn normed_attention(&self, shape: AttentionShape, [query, key]: [&str; 2]) -> Result<Attention> {
        let attention = self.attention(shape)?;
        Ok(attention.with_norms(self.head_norm(query, shape.head_dim)?, self.head_norm(key, shape.head_dim)?))
    }

    fn head_norm(&self, name: &str, head_dim: usize) -> Result<Norm> {
        let (norm, order) = (self.norm_of_width(name, head_dim)?, self.order_in_heads(head_dim)?);
        let order = order.unwrap_or(Order::Plain);
        Ok(Norm { weight: (0..head_dim).map(|index| norm.weight[order.place(index)]).collect(), ..norm })
    }

    /// How the file reorders the dimensions of queries and keys, if it does.
    fn order_in_heads(&self, head_dim: usize) -> Result<Option<Order>> {
        match self.family.gguf_pairs_rows && self.are_gguf() {
            true if !head_dim.is_multiple_of(2) => {
                Err(Error::needs_llama_cpp(format!("heads of odd width {head_dim}")))
            }
            is_paired => Ok(is_paired.then_some(Order::Paired { head_dim })),
        }
    }
}

impl Attention {
    pub(crate) fn new(shape: AttentionShape, query: Projection, source: KeysAndValues, output: Projection) -> Self {
        let AttentionShape { heads, kv_heads, head_dim, .. } = shape;
        Self {
            heads,
            kv_heads,
            head_dim,
            query,
            query_norm: None,
            query_growth: None,
            keys_and_values: source,
            rotary: None,
            scale: 1.0 / (head_dim as f32).sqrt(),
            window: None,
            sinks: None,
            gate: None,
            output,
        }
    }

    pub(crate) fn with_norms(mut self, query: Norm, key: Norm) -> Self {
        if let KeysAndValues::Own { key_norm, .. } = &mut self.keys_and_values {
            *key_norm = Some(key);
        }
        Self { query_norm: Some(query), ..self }
    }
}

impl KeysAndValues {
    pub(crate) fn new(key: Projection, value: Option<Projection>) -> Self {
        Self::Own { key, key_norm: None, value, value_norm: None }
    }
}
