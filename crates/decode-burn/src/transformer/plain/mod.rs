//! A checkpoint's layers in Burn's own operations, with weights in `f32`.

mod layer;
mod rotary;
mod weights;

use burn::tensor::activation::{gelu_approximate, silu};
use burn::tensor::{Device, Tensor};
use decode_checkpoint::{Activation, Architecture};

use self::layer::Layer;
use self::rotary::Rotation;
use self::weights::{Matrix, Norm, add_bias, upload_row};
use super::Positions;
use crate::{Error, Pass, Result};

pub(super) struct PlainTransformer {
    embedding: Matrix,
    positions: Positions<Matrix>,
    layers: Vec<Layer>,
    final_norm: Norm,
    head: Option<Matrix>,
    /// Minus infinity for each suppressed token, and zero for the others.
    suppression: Option<Tensor<2>>,
}

impl PlainTransformer {
    pub(super) fn load(architecture: &Architecture, device: &Device) -> Result<Self> {
        let activation: layer::Activation = match architecture.activation {
            Activation::Silu => silu,
            Activation::GeluTanh => gelu_approximate,
            other => return Err(Error::Unsupported { what: format!("the activation {other:?}") }),
        };
        let layer = |layer| Layer::load(layer, architecture.head_dim, activation, device);
        let suppression = (!architecture.suppressed_tokens.is_empty()).then(|| {
            let mut bias = vec![0.0; architecture.vocab_size];
            super::suppress(architecture, &mut bias);
            upload_row(&bias, device)
        });
        Ok(Self {
            embedding: Matrix::load(&architecture.embedding, device)?,
            positions: Positions::load(&architecture.positions, |table| Matrix::load(table, device))?,
            layers: architecture.layers.iter().map(layer).collect::<Result<_>>()?,
            final_norm: Norm::load(&architecture.final_norm, device)?,
            head: architecture.head.as_ref().map(|head| Matrix::load(head, device)).transpose()?,
            suppression,
        })
    }

    pub(super) fn states(&self, pass: &mut Pass<'_>) -> Result<Tensor<2>> {
        let (mut states, mut rotation) = (self.embedding.lookup(pass.tokens()), None);
        match &self.positions {
            Positions::Rotary(frequencies) => {
                rotation = Some(Rotation::new(frequencies, pass.positions(), &states.device()));
            }
            Positions::Learned(table) => states = states + table.lookup(pass.position_ids()),
        }
        for layer in &self.layers {
            states = layer.apply(states, rotation.as_ref(), pass)?;
        }
        Ok(states)
    }

    pub(super) fn logits(&self, states: Tensor<2>) -> Tensor<2> {
        let logits = self.head.as_ref().unwrap_or(&self.embedding).apply(&self.final_norm.apply(states));
        add_bias(logits, self.suppression.as_ref())
    }
}
