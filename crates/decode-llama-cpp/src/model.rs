use std::path::Path;
use std::sync::Arc;

use decode_core::{Limits, Model, Node, NodeId, Rows, TokenId};
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::model::LlamaModel;
use serde_json::{Map, Value};

use crate::context::Context;
use crate::forest::Forest;
use crate::recurrent::Recurrent;
use crate::{LlamaCppOptions, Result, Tokenizer, ffi, file};

/// A [`Model`] over a llama.cpp context.
pub struct LlamaCppModel {
    cache: Box<dyn Model + Send>,
    tokenizer: Arc<Tokenizer>,
    end_tokens: Vec<TokenId>,
    generation_config: Map<String, Value>,
}

impl LlamaCppModel {
    /// Loads a GGUF file with the default options.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &LlamaCppOptions::new())
    }

    /// Loads a GGUF file. The first call takes the process's llama.cpp log off stderr, and keeps its errors for ours.
    pub fn open_with(path: impl AsRef<Path>, options: &LlamaCppOptions) -> Result<Self> {
        ffi::log::capture();
        let model = file::load(path.as_ref(), &options.model_params()?)?;
        let params = options.context_params(&model)?;
        Self::new(model, params)
    }

    /// Makes a context for a model that you have loaded, and leaves llama.cpp's log as you set it.
    ///
    /// `params` are used as they are, apart from what branching needs: the cache is unified, a sliding window's cache
    /// has full size, and `n_seq_max`, if left at 1, becomes as large as it can be. It is the most beams, or leaves of a
    /// draft, at once. A recurrent model has one sequence whatever it says. Its `n_rs_seq`, which is 4 if left at 0, is
    /// the most guesses in a draft, and each costs the memory of a state.
    pub fn new(model: impl Into<Arc<LlamaModel>>, params: LlamaContextParams) -> Result<Self> {
        let model = model.into();
        let tokenizer = Arc::new(Tokenizer::new(model.clone())?);
        let context = Context::new(&model, params)?;
        let cache: Box<dyn Model + Send> = if context.can_truncate {
            Box::new(Forest::new(context, ffi::sliding_window(&model)))
        } else {
            Box::new(Recurrent::new(context))
        };
        let vocab = model.vocab();
        let end_tokens = vocab.tokens().filter(|&token| vocab.is_eog(token)).map(|token| token.0 as TokenId).collect();
        let generation_config = decode_checkpoint::gguf_generation_config(sampling_keys(&model));
        Ok(Self { cache, tokenizer, end_tokens, generation_config })
    }

    /// The file's own tokenizer, with its chat template.
    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.tokenizer
    }

    /// The ids at which llama.cpp ends generation, rising.
    pub fn end_tokens(&self) -> &[TokenId] {
        &self.end_tokens
    }

    /// The file's defaults for generation: its `general.sampling` keys under transformers' names, unchecked.
    pub fn generation_config(&self) -> &Map<String, Value> {
        &self.generation_config
    }
}

/// llama.cpp hands out every value as text, and a float with six decimals.
fn sampling_keys(model: &LlamaModel) -> Map<String, Value> {
    let entry = |index| {
        let key = model.meta_key_by_index(index).ok().filter(|key| key.starts_with("general.sampling."))?;
        let text = model.meta_val_str_by_index(index).ok()?;
        Some((key, serde_json::from_str(&text).unwrap_or(Value::String(text))))
    };
    (0..model.meta_count()).filter_map(entry).collect()
}

impl Model for LlamaCppModel {
    fn limits(&self) -> Limits {
        self.cache.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> decode_core::Result<&mut dyn Rows> {
        self.cache.extend(nodes)
    }

    fn retain(&mut self, tips: &[NodeId]) -> decode_core::Result<()> {
        self.cache.retain(tips)
    }

    fn resume_point(&self, node: NodeId) -> Option<NodeId> {
        self.cache.resume_point(node)
    }
}

impl std::fmt::Debug for LlamaCppModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LlamaCppModel").field("limits", &self.limits()).finish_non_exhaustive()
    }
}
