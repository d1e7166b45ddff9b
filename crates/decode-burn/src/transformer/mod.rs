mod layer;
mod rotary;
mod weights;

use std::fmt;

use burn::tensor::activation::{gelu_approximate, silu};
use burn::tensor::{Device, Tensor};
use decode_checkpoint::{self as checkpoint, Activation, Architecture};
use decode_core::Limits;

use self::layer::Layer;
use self::rotary::Rotation;
use self::weights::{Matrix, Norm};
use crate::{Error, Network, Pass, Result};

/// The [`Network`] that a checkpoint describes, in `f32`.
pub struct Transformer {
    limits: Limits,
    embedding: Matrix,
    positions: Positions,
    layers: Vec<Layer>,
    final_norm: Norm,
    head: Option<Matrix>,
}

enum Positions {
    Rotary(Vec<f32>),
    Learned(Matrix),
}

impl Transformer {
    /// Copies the weights to `device`.
    pub fn load(architecture: &Architecture, device: &Device) -> Result<Self> {
        architecture.check_features(&[])?;
        let activation: layer::Activation = match architecture.activation {
            Activation::Silu => silu,
            Activation::GeluTanh => gelu_approximate,
            other => return Err(Error::Unsupported { what: format!("the activation {other:?}") }),
        };
        let positions = match &architecture.positions {
            checkpoint::Positions::Rotary(frequencies) => Positions::Rotary(frequencies.clone()),
            checkpoint::Positions::Learned(table) => Positions::Learned(Matrix::load(table, device)?),
            _ => return Err(Error::Unsupported { what: "positions that are neither rotary nor learned".into() }),
        };
        let layer = |layer| Layer::load(layer, architecture.head_dim, activation, device);
        let transformer = Self {
            limits: Limits::new(architecture.vocab_size).context(architecture.context),
            embedding: Matrix::load(&architecture.embedding, device)?,
            positions,
            layers: architecture.layers.iter().map(layer).collect::<Result<_>>()?,
            final_norm: Norm::load(&architecture.final_norm, device)?,
            head: architecture.head.as_ref().map(|head| Matrix::load(head, device)).transpose()?,
        };
        // Uploads are queued, so a failed one would otherwise show only at the first row.
        device.sync().map_err(Error::device)?;
        Ok(transformer)
    }
}

impl Network for Transformer {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn states(&self, pass: &mut Pass<'_>) -> decode_core::Result<Tensor<2>> {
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

    fn logits(&self, states: Tensor<2>) -> decode_core::Result<Tensor<2>> {
        Ok(self.head.as_ref().unwrap_or(&self.embedding).apply(&self.final_norm.apply(states)))
    }
}

impl fmt::Debug for Transformer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transformer").field("limits", &self.limits).field("layers", &self.layers.len()).finish()
    }
}
