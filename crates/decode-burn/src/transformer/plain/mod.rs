//! A checkpoint's layers in Burn's own operations, with weights in `f32`.

mod description;
mod layer;
mod positions;
mod rotary;
mod weights;

use burn::tensor::{Device, Tensor};
use decode_checkpoint::Architecture;

use self::description::Description;
use self::layer::PlainLayer;
use self::positions::Positions;
use self::rotary::Rotation;
use self::weights::{Matrix, Norm, add_bias, upload_row};
use crate::{Pass, Result};

pub(super) struct PlainTransformer {
    embedding: Matrix,
    positions: Positions<Matrix>,
    layers: Vec<PlainLayer>,
    final_norm: Norm,
    head: Option<Matrix>,
    /// Minus infinity for each suppressed token, and zero for the others.
    suppression: Option<Tensor<2>>,
}

impl PlainTransformer {
    pub(super) fn load(architecture: &Architecture, device: &Device) -> Result<Self> {
        let Description { positions, layers } = Description::new(architecture)?;
        let suppression = (!architecture.suppressed_tokens.is_empty()).then(|| {
            let mut bias = vec![0.0; architecture.vocab_size];
            architecture.suppressed_tokens.iter().for_each(|&token| bias[token as usize] = f32::NEG_INFINITY);
            upload_row(&bias, device)
        });
        Ok(Self {
            embedding: Matrix::load(&architecture.embedding, device)?,
            positions: positions.load(|table| Matrix::load(table, device))?,
            layers: layers.iter().map(|layer| PlainLayer::load(layer, device)).collect::<Result<_>>()?,
            final_norm: Norm::load(&architecture.final_norm, device),
            head: architecture.head.as_ref().map(|head| Matrix::load(head, device)).transpose()?,
            suppression,
        })
    }

    pub(super) fn states(&self, pass: &mut Pass<'_>) -> Result<Tensor<2>> {
        let (mut states, mut rotation) = (self.embedding.lookup(pass.tokens()), None);
        match &self.positions {
            Positions::Rotary(rotary) => {
                rotation = Some(Rotation::new(rotary, pass.positions(), &states.device()));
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
