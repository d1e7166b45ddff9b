//! Loads a model onto the runner that was asked for.

#[cfg(any(feature = "ndarray", feature = "flex", feature = "wgpu"))]
mod burn;
#[cfg(feature = "cpu")]
mod cpu;
#[cfg(feature = "llama-cpp")]
mod llama_cpp;
mod options;

use std::path::Path;
use std::sync::Arc;

use decode_checkpoint::{Checkpoint, Encoder, Loader};
use decode_core::TokenId;
pub use options::{Backend, CacheType, LoadOptions, Quantization};
use serde_json::{Map, Value};

use crate::build::AnyModel;
use crate::{Error, Result};

pub(crate) struct Loaded {
    pub(crate) model: AnyModel,
    pub(crate) tokenizer: Arc<dyn Encoder>,
    pub(crate) end_tokens: Vec<TokenId>,
    pub(crate) generation_config: Map<String, Value>,
    pub(crate) runner: String,
}

impl Loaded {
    #[allow(dead_code, reason = "a build with no runner loads nothing")]
    fn from_checkpoint(model: AnyModel, checkpoint: &Checkpoint, runner: String) -> Self {
        Self {
            model,
            tokenizer: checkpoint.tokenizer().clone(),
            end_tokens: checkpoint.end_tokens().to_vec(),
            generation_config: checkpoint.generation_config().clone(),
            runner,
        }
    }
}

pub(crate) fn target(name: &Path, options: &LoadOptions) -> Result<Loaded> {
    let backend = options.backend.unwrap_or_else(|| default_backend(name, options));
    let refuse = |option, problem: &str| Err(Error::BadOption { option, problem: problem.into() });
    if backend == Backend::LlamaCpp && !Loader::names_gguf(name) {
        return refuse("--backend", "llama-cpp runs only GGUF files; give --model a .gguf file or OWNER/REPO:QUANT");
    }
    if options.gpu_layers.is_some() && backend != Backend::LlamaCpp {
        return refuse("--gpu-layers", "is for GGUF files on llama.cpp; leave it out, or use --backend llama-cpp");
    }
    if options.quantize.is_some() && backend != Backend::Cpu {
        return refuse("--quantize", "is for our own runner; leave it out, or use --backend cpu");
    }
    if options.context == Some(0) {
        return refuse("--context", "is 0; the cache must hold at least one token");
    }
    if options.revision.is_some() && name.exists() {
        return refuse("--revision", "is for a model on the hub, and this one is a local path; leave it out");
    }
    load(name, backend, options)
}

/// The draft model, if there is one. It takes those of the options that apply to it.
pub(crate) fn draft(options: &LoadOptions) -> Option<Result<Loaded>> {
    let name = options.draft_model.as_ref()?;
    let mut options = options.clone();
    options.quantize = None;
    options.revision = None;
    let backend = match options.backend {
        Some(Backend::LlamaCpp) | None => default_backend(name, &options),
        Some(backend) => backend,
    };
    Some(load(name, backend, &options))
}

fn default_backend(name: &Path, options: &LoadOptions) -> Backend {
    let can_use_llama_cpp = cfg!(feature = "llama-cpp") && options.quantize.is_none();
    let prefers_llama_cpp = can_use_llama_cpp || options.gpu_layers.is_some();
    if prefers_llama_cpp && Loader::names_gguf(name) { Backend::LlamaCpp } else { Backend::Cpu }
}

#[allow(unused_variables, reason = "a build with no runner loads nothing")]
fn load(name: &Path, backend: Backend, options: &LoadOptions) -> Result<Loaded> {
    match backend {
        #[cfg(feature = "cpu")]
        Backend::Cpu => cpu::load(name, options),
        #[cfg(feature = "llama-cpp")]
        Backend::LlamaCpp => llama_cpp::load(name, options),
        #[cfg(feature = "ndarray")]
        Backend::NdArray => burn::load(name, decode_burn::Backend::NdArray, options),
        #[cfg(feature = "flex")]
        Backend::Flex => burn::load(name, decode_burn::Backend::Flex, options),
        #[cfg(feature = "wgpu")]
        Backend::Wgpu => burn::load(name, decode_burn::Backend::Wgpu, options),
        #[allow(unreachable_patterns, reason = "reached only when a feature is off")]
        backend => Err(Error::NotBuilt { what: format!("the {} backend", backend.name()), feature: backend.name() }),
    }
}
