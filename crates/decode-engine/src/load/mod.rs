//! Loads a model onto the runner that was asked for.

mod backend;
#[cfg(any(feature = "ndarray", feature = "flex", feature = "wgpu"))]
mod burn;
#[cfg(feature = "cpu")]
mod cpu;
#[cfg(feature = "llama-cpp")]
mod llama_cpp;
mod options;

use std::path::Path;
use std::sync::Arc;

pub use backend::Backend;
use decode_checkpoint::{Checkpoint, DraftFiles, Encoder, Loader};
use decode_core::TokenId;
pub use options::{LoadOption, LoadOptions};
use serde_json::{Map, Value};

use crate::build::AnyModel;
use crate::{Error, Result};

pub(crate) struct Loaded {
    pub(crate) model: AnyModel,
    pub(crate) tokenizer: Arc<dyn Encoder>,
    pub(crate) end_tokens: Vec<TokenId>,
    pub(crate) generation_config: Map<String, Value>,
    pub(crate) runner: String,
    /// Whether a larger `context` option would give the model itself a longer context.
    pub(crate) has_longer_context: bool,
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
            has_longer_context: false,
        }
    }
}

/// The model, and the draft model if there is one.
pub(crate) fn models(name: &Path, options: &LoadOptions) -> Result<(Loaded, Option<Loaded>)> {
    let backends = backends(name, options, cfg!(feature = "llama-cpp"));
    check(name, backends[0], options)?;
    let of_draft = |error| Error::DraftModel(Box::new(error));
    let mut options = options.clone();
    let draft_options = draft_options(&options);
    let mut draft_name = options.draft_model.take();
    if let Some(name) = &draft_name
        && let DraftFiles::Head(head) =
            draft_options.loader().fetch_draft(name).map_err(|error| of_draft(error.into()))?
    {
        (options.attached_head, draft_name) = (Some(head), None);
    }

    let target = first_that_runs(&backends, |backend| load(name, backend, &options))?;
    if options.attached_head.is_some() && !target.model.limits().has_head {
        let problem = format!("is a trained head, which cannot be run on {}; use the backend cpu", target.runner);
        return Err(Error::BadOption { option: LoadOption::DraftModel, problem });
    }
    let draft = draft_name.map(|name| draft_model(&name, draft_options)).transpose().map_err(of_draft)?;
    Ok((target, draft))
}

/// Those of the options that apply to a draft model.
fn draft_options(options: &LoadOptions) -> LoadOptions {
    let mut options = options.clone().head(false);
    options.quantize = None;
    options.revision = None;
    options
}

fn draft_model(name: &Path, mut options: LoadOptions) -> Result<Loaded> {
    options.backend.take_if(|backend| *backend == Backend::LlamaCpp && !Loader::names_gguf(name));
    let backends = backends(name, &options, cfg!(feature = "llama-cpp"));
    first_that_runs(&backends, |backend| load(name, backend, &options))
}

/// The backends to try, in order.
fn backends(name: &Path, options: &LoadOptions, has_llama_cpp: bool) -> Vec<Backend> {
    match options.backend {
        Some(backend) => vec![backend],
        None if !Loader::names_gguf(name) => vec![Backend::Cpu],
        None if options.gpu_layers.is_some() => vec![Backend::LlamaCpp],
        None if has_llama_cpp && options.quantize.is_none() => vec![Backend::Cpu, Backend::LlamaCpp],
        None => vec![Backend::Cpu],
    }
}

/// A backend is passed over only if it cannot run such a model, and not for a damaged file or a failed download.
fn first_that_runs<T>(backends: &[Backend], load: impl Fn(Backend) -> Result<T>) -> Result<T> {
    let cannot_run = |error: &Error| match error {
        Error::Checkpoint(error) => error.is_unsupported(),
        other => matches!(other, Error::NotBuilt { .. }),
    };
    match load(backends[0]) {
        Err(error) if cannot_run(&error) && backends.len() > 1 => first_that_runs(&backends[1..], load),
        loaded => loaded,
    }
}

/// Refuses an option that `backend` would ignore.
fn check(name: &Path, backend: Backend, options: &LoadOptions) -> Result<()> {
    let refuse = |option, problem: &str| Err(Error::BadOption { option, problem: problem.into() });
    if backend == Backend::LlamaCpp && !Loader::names_gguf(name) {
        return refuse(LoadOption::Backend, "llama-cpp runs only GGUF files; give a .gguf file or OWNER/REPO:QUANT");
    }
    if options.gpu_layers.is_some() && backend != Backend::LlamaCpp {
        return refuse(LoadOption::GpuLayers, "is for GGUF files on the backend llama-cpp; leave it out");
    }
    if options.quantize.is_some() && backend != Backend::Cpu {
        return refuse(LoadOption::Quantize, "is for the backend cpu; leave it out, or give a quantised GGUF file");
    }
    if options.threads.is_some() && !matches!(backend, Backend::Cpu | Backend::LlamaCpp) {
        return refuse(
            LoadOption::Threads,
            "is for the backends cpu and llama-cpp, as Burn chooses its own; leave it out",
        );
    }
    if options.context == Some(0) {
        return refuse(LoadOption::Context, "is 0; the cache must hold at least one token");
    }
    if options.revision.is_some() && name.exists() {
        return refuse(LoadOption::Revision, "is for a model on the hub, and this one is a local path; leave it out");
    }
    Ok(())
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

#[cfg(test)]
mod tests {
    use decode_checkpoint::FileError;

    use super::*;

    fn chosen(name: &str, options: &LoadOptions, cpu_fails_with: fn() -> Option<Error>) -> Result<Backend> {
        let load = |backend| cpu_fails_with().filter(|_| backend == Backend::Cpu).map_or(Ok(backend), Err);
        first_that_runs(&backends(Path::new(name), options, true), load)
    }

    #[test]
    fn llama_cpp_gets_only_the_gguf_files_that_our_runner_cannot_run() {
        let unknown = || Some(decode_checkpoint::Error::needs_llama_cpp("a new block").into());
        let (gguf, defaults) = ("owner/repo:Q4_K_M", LoadOptions::new());
        assert_eq!(chosen(gguf, &defaults, || None).unwrap(), Backend::Cpu);
        assert_eq!(chosen(gguf, &defaults, unknown).unwrap(), Backend::LlamaCpp);
        assert_eq!(chosen(gguf, &defaults.clone().gpu_layers(1), || None).unwrap(), Backend::LlamaCpp);
        assert!(chosen(gguf, &defaults, || Some(Error::NanLogits)).is_err());
        assert!(chosen(gguf, &defaults.clone().backend(Backend::Cpu), unknown).is_err());
        assert!(chosen("owner/repo", &defaults, unknown).is_err());
    }
}
