//! A checkpoint's blocks, with their matrices packed into one piece of memory.

use decode_checkpoint::{self as source, Architecture, Rotary};
use decode_core::TokenId;

use crate::blocks::{LayerInputs, Residual, View};
use crate::embedding::Embedding;
use crate::head::Head;
use crate::kept::Needs;
use crate::layout::Layout;
use crate::norm::Norm;
use crate::packed::{Packed, Panels};
use crate::{CpuOptions, Error, InstructionSet};

#[derive(Debug)]
pub(crate) struct Weights {
    pub(crate) panels: Panels,
    /// Whether any of the model's own matrices is quantised. A head's must not change its logits.
    pub(crate) is_quantised: bool,
    pub(crate) needs: Needs,
    pub(crate) hidden: usize,
    pub(crate) embedding: Embedding,
    pub(crate) rotaries: Vec<Rotary>,
    pub(crate) views: Vec<View>,
    pub(crate) layer_inputs: Option<LayerInputs>,
    pub(crate) blocks: Vec<Residual>,
    pub(crate) final_norm: Norm,
    pub(crate) output: Packed,
    pub(crate) logit_scale: f32,
    pub(crate) logit_cap: Option<f32>,
    /// Tokens whose logits are minus infinity.
    pub(crate) suppressed_tokens: Vec<TokenId>,
}

impl Weights {
    /// Loads a model, and its trained head into the same memory.
    pub(crate) fn load(
        source: &Architecture,
        trained_head: Option<&source::Head>,
        instructions: InstructionSet,
        options: &CpuOptions,
    ) -> Result<(Self, Option<Head>), Error> {
        // Every field is named, so that a new one cannot be overlooked.
        let Architecture {
            vocab_size: _,
            context: _,
            long_context: _,
            hidden,
            embedding,
            embedding_scale: _,
            embedding_norm: _,
            positions: _,
            rotaries,
            layer_inputs,
            blocks: source_blocks,
            final_norm,
            head,
            logit_scale,
            logit_cap,
            suppressed_tokens,
        } = source;
        let mut layout = Layout::new(instructions, options.quantization);
        let layer_inputs = layer_inputs.as_ref().map(|inputs| LayerInputs::load(inputs, &mut layout)).transpose()?;
        let mut blocks = Vec::new();
        for block in source_blocks {
            blocks.push(Residual::load(block, &blocks, &mut layout)?);
        }
        let output = layout.output(head.as_ref().unwrap_or(embedding))?;
        let is_quantised = layout.has_blocks();
        let trained_head =
            trained_head.map(|head| Head::load(head, (source, &blocks, &output), &mut layout, options)).transpose()?;
        let weights = Self {
            panels: layout.pack()?,
            is_quantised,
            needs: layout.needs,
            hidden: *hidden,
            embedding: Embedding::new(source, layout.quantises()),
            rotaries: rotaries.clone(),
            views: layout.views,
            layer_inputs,
            blocks,
            final_norm: Norm::new(final_norm),
            output,
            logit_scale: *logit_scale,
            logit_cap: *logit_cap,
            suppressed_tokens: suppressed_tokens.clone(),
        };
        Ok((weights, trained_head))
    }
}
