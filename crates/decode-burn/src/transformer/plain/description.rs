//! The models that the plain path runs: attention and an MLP in turn, with the same heads and positions in every layer.

use decode_checkpoint::{
    Activation, Architecture, Attention, Block, KeysAndValues, Matrix, Mlp, Norm, Projection, Residual,
};

use super::positions::Positions;
use crate::{Error, Result};

/// An [`Architecture`] that has nothing which the plain path lacks.
pub(super) struct Description<'a> {
    pub(super) positions: Positions<&'a Matrix>,
    pub(super) layers: Vec<Layer<'a>>,
}

/// Attention, then an MLP. Each reads a normalised copy of the state, and adds its result to the state.
pub(super) struct Layer<'a> {
    pub(super) heads: Heads,
    pub(super) attention_norm: &'a Norm,
    pub(super) query: &'a Projection,
    pub(super) key: &'a Projection,
    pub(super) value: &'a Projection,
    pub(super) output: &'a Projection,
    pub(super) query_norm: Option<&'a Norm>,
    pub(super) key_norm: Option<&'a Norm>,
    pub(super) mlp_norm: &'a Norm,
    pub(super) gate: Option<&'a Projection>,
    pub(super) up: &'a Projection,
    pub(super) down: &'a Projection,
    pub(super) activation: Function,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Heads {
    heads: usize,
    kv_heads: usize,
    pub(super) head_dim: usize,
    rotary: Option<usize>,
}

/// The activations that it has.
#[derive(Clone, Copy)]
pub(super) enum Function {
    Silu,
    GeluTanh,
}

// Each struct is taken apart whole, so that a new field does not compile until it is weighed here.
impl<'a> Description<'a> {
    pub(super) fn new(architecture: &'a Architecture) -> Result<Self> {
        let Architecture {
            vocab_size: _,
            context: _,
            long_context: _,
            hidden: _,
            embedding: _,
            embedding_scale,
            embedding_norm,
            positions,
            rotaries,
            layer_inputs,
            blocks,
            final_norm: _,
            head: _,
            logit_scale,
            logit_cap,
            suppressed_tokens: _,
        } = architecture;
        let other = blocks.iter().find(|one| !matches!(one.block, Block::Attention(_) | Block::Mlp(_)));
        if let Some(other) = other {
            return Err(unsupported(other.block.name()));
        }
        let layers = blocks.chunks(2).map(Layer::new).collect::<Result<Vec<_>>>()?;
        let heads = layers.first().map(|layer| layer.heads);
        refuse([
            (layer_inputs.is_some(), "per-layer embeddings"),
            (*embedding_scale != 1.0 || embedding_norm.is_some(), "scaled embeddings"),
            (*logit_scale != 1.0 || logit_cap.is_some(), "scaled or capped logits"),
            (layers.iter().any(|layer| Some(layer.heads) != heads), "layers that differ in their heads or positions"),
        ])?;
        let rotary = heads.and_then(|heads| Some((&rotaries[heads.rotary?], heads.head_dim)));
        let positions = match (positions, rotary) {
            (Some(table), None) => Positions::Learned(table),
            (None, Some((rotary, head_dim))) if 2 * rotary.frequencies.len() == head_dim => {
                Positions::Rotary(rotary.clone())
            }
            (None, Some(_)) => return Err(unsupported("partial rotary positions")),
            _ => return Err(unsupported("positions that are not either rotary or learned")),
        };
        Ok(Self { positions, layers })
    }
}

impl<'a> Layer<'a> {
    fn new(pair: &'a [Residual]) -> Result<Self> {
        let [
            first @ Residual { block: Block::Attention(attention), .. },
            second @ Residual { block: Block::Mlp(mlp), .. },
        ] = pair
        else {
            return Err(unsupported("layers that are not attention and then an MLP"));
        };
        let &Attention {
            heads,
            kv_heads,
            head_dim,
            ref query,
            ref query_norm,
            query_growth,
            ref keys_and_values,
            rotary,
            scale,
            window,
            ref sinks,
            ref gate,
            ref output,
        } = attention;
        refuse([
            (window.is_some(), "sliding window attention"),
            (sinks.is_some(), "attention sinks"),
            (gate.is_some(), "gated attention"),
            (query_growth.is_some(), "queries that grow with their position"),
            (scale != 1.0 / (head_dim as f32).sqrt(), "attention with a scale of its own"),
        ])?;
        let KeysAndValues::Own { key, key_norm, value: Some(value), value_norm: None } = keys_and_values else {
            return Err(unsupported("shared or normalised values"));
        };
        let Mlp { gate, up, down, activation } = mlp;
        Ok(Self {
            heads: Heads { heads, kv_heads, head_dim, rotary },
            attention_norm: only_norm(first)?,
            query,
            key,
            value,
            output,
            query_norm: query_norm.as_ref(),
            key_norm: key_norm.as_ref(),
            mlp_norm: only_norm(second)?,
            gate: gate.as_ref(),
            up,
            down,
            activation: match activation {
                Activation::Silu => Function::Silu,
                Activation::GeluTanh => Function::GeluTanh,
                Activation::ClampedSwiglu { .. } => return Err(unsupported("a clamped activation")),
            },
        })
    }
}

fn only_norm(Residual { before, block: _, after, scale, state_scale }: &Residual) -> Result<&Norm> {
    refuse([(after.is_some(), "norms after its blocks"), (*scale != 1.0 || *state_scale != 1.0, "scaled residuals")])?;
    before.as_ref().ok_or_else(|| unsupported("blocks with no norm before them"))
}

/// Names the first thing that the model has.
fn refuse<const N: usize>(things: [(bool, &str); N]) -> Result<()> {
    things.into_iter().find(|(is_there, _)| *is_there).map_or(Ok(()), |(_, what)| Err(unsupported(what)))
}

fn unsupported(what: &str) -> Error {
    Error::Unsupported { what: what.into() }
}
