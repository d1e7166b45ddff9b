use std::path::Path;

use decode_llama_cpp::{LlamaCppModel, LlamaCppOptions};

use super::{LoadOptions, Loaded};
use crate::Result;

pub(super) fn load(name: &Path, options: &LoadOptions) -> Result<Loaded> {
    let mut settings = LlamaCppOptions::new();
    if let Some(threads) = options.threads.or_else(usual_threads) {
        settings = settings.threads(threads);
    }
    if let Some(layers) = options.gpu_layers {
        settings = settings.gpu_layers(layers);
    }
    if let Some(tokens) = options.context {
        settings = settings.context(tokens);
    }
    if let Some(cache_type) = options.cache_type {
        settings = settings.cache_type(cache_type);
    }
    let path = options.loader().fetch(name)?;
    let model = LlamaCppModel::open_with(&path, &settings).map_err(decode_core::Error::from)?;
    Ok(Loaded {
        tokenizer: model.tokenizer().clone(),
        end_tokens: model.end_tokens().to_vec(),
        generation_config: model.generation_config().clone(),
        runner: "llama.cpp".into(),
        has_longer_context: false,
        model: Box::new(model),
    })
}

/// The count that our own runner finds, within llama.cpp's limit.
#[cfg(feature = "cpu")]
fn usual_threads() -> Option<usize> {
    Some(decode_cpu::performance_cores().min(512))
}

#[cfg(not(feature = "cpu"))]
fn usual_threads() -> Option<usize> {
    None
}
