use burn::tensor::activation::{gelu_approximate, silu};
use burn::tensor::{Device, Tensor};

use super::description::{Function, Layer};
use super::rotary::Rotation;
use super::weights::{Norm, Projection};
use crate::{Pass, Result};

/// A [`Layer`] on a device.
pub(super) struct PlainLayer {
    head_dim: usize,
    activation: fn(Tensor<2>) -> Tensor<2>,
    attention_norm: Norm,
    query: Projection,
    key: Projection,
    value: Projection,
    output: Projection,
    query_norm: Option<Norm>,
    key_norm: Option<Norm>,
    mlp_norm: Norm,
    gate: Option<Projection>,
    up: Projection,
    down: Projection,
}

impl PlainLayer {
    pub(super) fn load(layer: &Layer, device: &Device) -> Result<Self> {
        let norm = |norm| Norm::load(norm, device);
        let projection = |projection| Projection::load(projection, device);
        Ok(Self {
            head_dim: layer.heads.head_dim,
            activation: match layer.activation {
                Function::Silu => silu,
                Function::GeluTanh => gelu_approximate,
            },
            attention_norm: norm(layer.attention_norm),
            query: projection(layer.query)?,
            key: projection(layer.key)?,
            value: projection(layer.value)?,
            output: projection(layer.output)?,
            query_norm: layer.query_norm.map(norm),
            key_norm: layer.key_norm.map(norm),
            mlp_norm: norm(layer.mlp_norm),
            gate: layer.gate.map(projection).transpose()?,
            up: projection(layer.up)?,
            down: projection(layer.down)?,
        })
    }

    pub(super) fn apply(
        &self,
        states: Tensor<2>,
        rotation: Option<&Rotation>,
        pass: &mut Pass<'_>,
    ) -> Result<Tensor<2>> {
        let x = self.attention_norm.apply(states.clone());
        let queries = self.heads(self.query.apply(&x), self.query_norm.as_ref(), rotation);
        let keys = self.heads(self.key.apply(&x), self.key_norm.as_ref(), rotation);
        let values = self.heads(self.value.apply(&x), None, None);
        let states = states + self.output.apply(&pass.attend_masked(queries, keys, values)?.flatten(1, 2));

        let x = self.mlp_norm.apply(states.clone());
        let inner = match &self.gate {
            Some(gate) => (self.activation)(gate.apply(&x)) * self.up.apply(&x),
            None => (self.activation)(self.up.apply(&x)),
        };
        Ok(states + self.down.apply(&inner))
    }

    /// Splits a projection's output into `[nodes, heads, head_dim]`, then normalises and turns each head.
    fn heads(&self, mut x: Tensor<2>, norm: Option<&Norm>, rotation: Option<&Rotation>) -> Tensor<3> {
        let [nodes, width] = x.dims();
        let heads = width / self.head_dim;
        if let Some(norm) = norm {
            x = norm.apply(x.reshape([nodes * heads, self.head_dim]));
        }
        let x = x.reshape([nodes, heads, self.head_dim]);
        match rotation {
            Some(rotation) => rotation.apply(x),
            None => x,
        }
    }
}
