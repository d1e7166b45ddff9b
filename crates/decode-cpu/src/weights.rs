//! A checkpoint's layers, packed into one block of memory.

use decode_checkpoint::{Activation, Architecture, Feature, Matrix, Projection};
use decode_core::TokenId;
use memmap2::MmapMut;

use crate::attention::Heads;
use crate::kernels::Nonlinearity;
use crate::norm::Norm;
use crate::packed::Packed;
use crate::stripes::STRIPES;
use crate::{Error, InstructionSet, Quantization, memory};

#[derive(Debug)]
pub(crate) struct Weights {
    pub(crate) instructions: InstructionSet,
    /// Whether any matrix is quantised.
    pub(crate) quantised: bool,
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
    /// Tokens whose logits are minus infinity.
    pub(crate) suppressed_tokens: Vec<TokenId>,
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
    pub(crate) fn load(
        source: &Architecture,
        instructions: InstructionSet,
        quantization: Option<Quantization>,
    ) -> Result<Self, Error> {
        source.check_features(&[Feature::SuppressedTokens])?;
        let mut layout = Layout { instructions, quantization, end: 0, placed: Vec::new() };
        // An error in the embedding or the head goes straight into the logits, so they keep 8 bits.
        let for_tokens = quantization.map(|_| Quantization::Q8_0);
        let mut weights = Self {
            instructions,
            hidden: source.hidden,
            heads: Heads { queries: source.heads, keys: source.kv_heads, size: source.head_dim },
            nonlinearity: match source.activation {
                Activation::Silu => Nonlinearity::Silu,
                Activation::GeluTanh => Nonlinearity::GeluTanh,
                other => return Err(Error::unsupported(other)),
            },
            embedding: layout.matrix(&source.embedding, None, for_tokens)?,
            positions: match &source.positions {
                decode_checkpoint::Positions::Rotary(frequencies) => Positions::Rotary(frequencies.clone()),
                decode_checkpoint::Positions::Learned(table) => Positions::Learned(layout.matrix(table, None, None)?),
                other => return Err(Error::unsupported(other)),
            },
            layers: source.layers.iter().map(|layer| layout.layer(layer)).collect::<Result<_, _>>()?,
            final_norm: Norm::new(&source.final_norm)?,
            head: source.head.as_ref().map(|head| layout.matrix(head, None, for_tokens)).transpose()?,
            suppressed_tokens: source.suppressed_tokens.clone(),
            quantised: layout.placed.iter().any(|(packed, _)| packed.is_quantised()),
            memory: memory::allocate(STRIPES * layout.end)?,
        };
        layout.placed.iter().try_for_each(|(packed, matrix)| packed.pack(matrix, &mut weights.memory))?;
        Ok(weights)
    }
}

/// Places matrices one after another, in the order in which a pass reads them.
struct Layout<'a> {
    instructions: InstructionSet,
    quantization: Option<Quantization>,
    /// The bytes of each stripe that are taken.
    end: usize,
    placed: Vec<(Packed, &'a Matrix)>,
}

impl<'a> Layout<'a> {
    fn matrix(
        &mut self,
        matrix: &'a Matrix,
        bias: Option<&[f32]>,
        quantization: Option<Quantization>,
    ) -> Result<Packed, Error> {
        let packed = Packed::place(matrix, bias, quantization, self.instructions, self.end)?;
        self.end = packed.end();
        self.placed.push((packed.clone(), matrix));
        Ok(packed)
    }

    fn projection(&mut self, projection: &'a Projection) -> Result<Packed, Error> {
        self.matrix(&projection.weight, projection.bias.as_deref(), self.quantization)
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
