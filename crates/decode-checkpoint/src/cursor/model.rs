//! The parts of a model around its blocks.

use super::Weights;
use crate::config::{Config, RotaryTable};
use crate::{Architecture, Block, Norm, Residual, Result};

impl Weights<'_> {
    /// A model with its embedding and head, and no blocks yet.
    pub(crate) fn model(&self, config: &Config, final_norm: &str) -> Result<Architecture> {
        match &self.mirror {
            Some((target, _)) => Ok(Architecture { blocks: Vec::new(), ..Architecture::clone(target) }),
            None => self.model_with(config, "embed_tokens", self.norm(final_norm)?),
        }
    }

    pub(crate) fn model_with(&self, config: &Config, embedding: &str, final_norm: Norm) -> Result<Architecture> {
        const HEAD: &str = "lm_head";
        let (vocab_size, is_tied) = (config.size("vocab_size")?, config.flag("tie_word_embeddings")?);
        let table = |name| self.at(name).matrix("weight", vocab_size, self.hidden);
        // A tied matrix is stored under either name, or under both. transformers unties two that differ at all.
        let only_head = is_tied && !self.are_gguf() && self.has_module(HEAD) && !self.has_module(embedding);
        let embedding = table(if only_head { HEAD } else { embedding })?;
        let mut head = None;
        if !is_tied || self.has_module(HEAD) {
            let stored = table(HEAD)?;
            head = (!is_tied || !stored.is_copy_of(&embedding)?).then_some(stored);
        }
        Ok(Architecture {
            vocab_size,
            context: config.length("max_position_embeddings")?,
            long_context: None,
            hidden: self.hidden,
            embedding,
            embedding_scale: 1.0,
            embedding_norm: None,
            positions: None,
            rotaries: Vec::new(),
            layer_inputs: None,
            blocks: Vec::new(),
            final_norm,
            head,
            logit_scale: 1.0,
            logit_cap: None,
            suppressed_tokens: Vec::new(),
        })
    }

    /// The two blocks of a layer, each after a norm with the name that Llama gives it.
    pub(crate) fn usual_layer(&self, first: Block, second: Block) -> Result<[Residual; 2]> {
        Ok([self.residual("input_layernorm", first)?, self.residual("post_attention_layernorm", second)?])
    }

    /// A block after the norm `before`.
    pub(crate) fn residual(&self, before: &str, block: Block) -> Result<Residual> {
        Ok(Residual::new(Some(self.norm(before)?), block, None))
    }

    /// A block between two norms.
    pub(crate) fn sandwich(&self, before: &str, block: Block, after: &str) -> Result<Residual> {
        Ok(Residual::new(Some(self.norm(before)?), block, Some(self.norm(after)?)))
    }
}

impl Residual {
    pub(crate) fn new(before: Option<Norm>, block: Block, after: Option<Norm>) -> Self {
        Self { before, block, after, scale: 1.0, state_scale: 1.0 }
    }
}

impl Architecture {
    /// The index of a table, which is added if it is new. The context is the least that any table allows.
    pub(crate) fn add_rotary(&mut self, RotaryTable { rotary, context, long_context }: RotaryTable) -> usize {
        if self.rotaries.is_empty() {
            (self.context, self.long_context) = (context, long_context);
        }
        self.context = self.context.min(context);
        self.rotaries.iter().position(|known| *known == rotary).unwrap_or_else(|| {
            self.rotaries.push(rotary);
            self.rotaries.len() - 1
        })
    }

    /// A window that holds every sequence is as good as none, and cheaper to run as none.
    pub(crate) fn drop_idle_windows(&mut self) {
        let longest = self.long_context.as_ref().map_or(self.context, |long| long.context);
        for residual in &mut self.blocks {
            if let Block::Attention(attention) = &mut residual.block {
                attention.window = attention.window.filter(|&window| window < longest);
            }
        }
    }
}
