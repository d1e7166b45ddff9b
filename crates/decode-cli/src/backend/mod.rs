//! Loads a model onto the runner that was asked for.

mod burn;
mod download;
#[cfg(feature = "llama-cpp")]
mod llama_cpp;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;
use decode_checkpoint::{Checkpoint, Message, Tokenizer};
use decode_core::{Model, TokenId, Vocabulary};
use decode_cpu::{CpuModel, CpuOptions};

use crate::output::Usage;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Model")]
pub(crate) struct Options {
    /// What runs the model. All but cpu need the feature of their name
    #[arg(long, value_enum, default_value_t = Backend::Cpu)]
    backend: Backend,
    /// Threads to run on [default: one per core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Layers of a GGUF model to run on the GPU [default: all, if llama.cpp has one]
    #[arg(long, value_name = "N")]
    gpu_layers: Option<usize>,
    /// Tokens that a GGUF model's cache holds, over all beams and requests [default: its context, up to 8192]
    #[arg(long, value_name = "N")]
    context: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Backend {
    Cpu,
    Ndarray,
    Flex,
    Wgpu,
}

/// A vocabulary that also turns prompts into tokens.
pub(crate) trait Encoder: Vocabulary {
    fn encode(&self, text: &str) -> Result<Vec<TokenId>>;
    fn has_chat_template(&self) -> bool;
    fn encode_chat(&self, messages: &[Message]) -> Result<Vec<TokenId>>;
}

impl Encoder for Tokenizer {
    fn encode(&self, text: &str) -> Result<Vec<TokenId>> {
        Ok(self.encode(text)?)
    }

    fn has_chat_template(&self) -> bool {
        self.has_chat_template()
    }

    fn encode_chat(&self, messages: &[Message]) -> Result<Vec<TokenId>> {
        Ok(self.encode_chat(messages)?)
    }
}

pub(crate) struct Loaded {
    pub(crate) model: Box<dyn Model>,
    pub(crate) encoder: Arc<dyn Encoder>,
    pub(crate) end_tokens: Vec<TokenId>,
}

impl Loaded {
    fn from_checkpoint(model: impl Model + 'static, checkpoint: &Checkpoint) -> Self {
        let (encoder, end_tokens) = (checkpoint.tokenizer().clone(), checkpoint.end_tokens().to_vec());
        Self { model: Box::new(model), encoder, end_tokens }
    }
}

pub(crate) fn load(name: &Path, options: &Options) -> Result<Loaded> {
    if name.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf")) && !name.is_dir() {
        if options.backend != Backend::Cpu {
            return Err(Usage("a GGUF file runs on llama.cpp; leave out --backend".into()).into());
        }
        #[cfg(feature = "llama-cpp")]
        return llama_cpp::load(name, options);
        #[cfg(not(feature = "llama-cpp"))]
        return Err(not_built("GGUF files", "llama-cpp"));
    }
    if let Some(flag) = options.gpu_layers.map(|_| "--gpu-layers").or(options.context.map(|_| "--context")) {
        return Err(Usage(format!("{flag} is for GGUF files; leave it out, or give --model a .gguf file")).into());
    }
    if options.backend != Backend::Cpu {
        return burn::load(name, options);
    }
    let checkpoint = download::open(name)?;
    let cpu = options.threads.map_or_else(CpuOptions::new, |threads| CpuOptions::new().threads(threads.into()));
    Ok(Loaded::from_checkpoint(CpuModel::load_with(&checkpoint, &cpu)?, &checkpoint))
}

fn not_built(what: &str, feature: &str) -> anyhow::Error {
    Usage(format!("this build of decode cannot run {what}; build it with `--features {feature}`")).into()
}
