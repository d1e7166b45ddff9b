//! A checkpoint's layers, packed into one block of memory.

use decode_checkpoint::{Activation, Architecture, Matrix, Projection};
use fearless_simd::Level;
use memmap2::MmapMut;

use crate::attention::Heads;
use crate::kernels::{self, Nonlinearity};
use crate::norm::Norm;
use crate::packed::Packed;
use crate::{Error, memory};

#[derive(Debug)]
pub(crate) struct Weights {
    /// The instruction set that the panels are laid out for.
    pub(crate) level: Level,
    pub(crate) memory: MmapMut,
    pub(crate) hidden: usize,
    pub(crate) heads: Heads,
    pub(crate) nonlinearity: Nonlinearity,
    pub(crate) embedding: Packed,
    pub(crate) positions: Positions,
    pub(crate) layers: Vec<Layer>,
    pub(crate) final_norm: Norm,
    /// `None` when the embedding serves as the head.
    pub(crate) head: Option<Packed>,
}

#[derive(Debug)]
pub(crate) enum Positions {
    /// The inverse frequencies.
    Rotary(Vec<f32>),
    Learned(Packed),
}

#[derive(Debug)]
pub(crate) struct Layer {
    pub(crate) attention_norm: Norm,
    pub(crate) query: Packed,
    pub(crate) key: Packed,
    pub(crate) value: Packed,
    pub(crate) query_norm: Option<Norm>,
    pub(crate) key_norm: Option<Norm>,
    pub(crate) output: Packed,
    pub(crate) mlp_norm: Norm,
    pub(crate) gate: Option<Packed>,
    pub(crate) up: Packed,
    pub(crate) down: Packed,
}

impl Weights {
    pub(crate) fn load(source: &Architecture, level: Level) -> Result<Self, Error> {
        let mut layout = Layout { width: kernels::panel_width(level), end: 0, placed: Vec::new() };
        let mut weights = Self {
            level,
            hidden: source.hidden,
            heads: Heads { queries: source.heads, keys: source.kv_heads, size: source.head_dim },
            nonlinearity: match source.activation {
                Activation::Silu => Nonlinearity::Silu,
                Activation::GeluTanh => Nonlinearity::GeluTanh,
                other => return Err(Error::unsupported(other)),
            },
            embedding: layout.matrix(&source.embedding, None)?,
            positions: match &source.positions {
                decode_checkpoint::Positions::Rotary(frequencies) => Positions::Rotary(frequencies.clone()),
                decode_checkpoint::Positions::Learned(table) => Positions::Learned(layout.matrix(table, None)?),
                other => return Err(Error::unsupported(other)),
            },
            layers: source.layers.iter().map(|layer| layout.layer(layer)).collect::<Result<_, _>>()?,
            final_norm: Norm::new(&source.final_norm)?,
            head: source.head.as_ref().map(|head| layout.matrix(head, None)).transpose()?,
            memory: memory::allocate(layout.end)?,
        };
        layout.placed.iter().try_for_each(|(packed, matrix)| packed.pack(matrix, &mut weights.memory))?;
        Ok(weights)
    }
}

/// Places matrices one after another, in the order in which a pass reads them.
struct Layout<'a> {
    width: usize,
    end: usize,
    placed: Vec<(Packed, &'a Matrix)>,
}

impl<'a> Layout<'a> {
    fn matrix(&mut self, matrix: &'a Matrix, bias: Option<&[f32]>) -> Result<Packed, Error> {
        let packed = Packed::place(matrix, bias, self.width, self.end)?;
        self.end = packed.end();
        self.placed.push((packed.clone(), matrix));
        Ok(packed)
    }

    fn projection(&mut self, projection: &'a Projection) -> Result<Packed, Error> {
        self.matrix(&projection.weight, projection.bias.as_deref())
    }

    fn layer(&mut self, layer: &'a decode_checkpoint::Layer) -> Result<Layer, Error> {
        Ok(Layer {
            attention_norm: Norm::new(&layer.attention_norm)?,
            query: self.projection(&layer.query)?,
            key: self.projection(&layer.key)?,
            value: self.projection(&layer.value)?,
            query_norm: layer.query_norm.as_ref().map(Norm::new).transpose()?,
            key_norm: layer.key_norm.as_ref().map(Norm::new).transpose()?,
            output: self.projection(&layer.output)?,
            mlp_norm: Norm::new(&layer.mlp_norm)?,
            gate: layer.gate.as_ref().map(|gate| self.projection(gate)).transpose()?,
            up: self.projection(&layer.up)?,
            down: self.projection(&layer.down)?,
        })
    }
}
