use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use decode_checkpoint::{Checkpoint, Loader, Progress};
use decode_core::{CacheType, Quantization};

use super::Backend;
use crate::{Error, Result};

/// A setting of [`LoadOptions`], as an error names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the method of that name")]
pub enum LoadOption {
    Backend,
    Threads,
    GpuLayers,
    Context,
    Quantize,
    CacheType,
    Revision,
    DraftModel,
}

impl LoadOption {
    /// Its name in Rust and Python.
    pub fn name(self) -> &'static str {
        self.names().0
    }

    /// Its name on a command line.
    pub fn flag(self) -> &'static str {
        self.names().1
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Backend => ("backend", "--backend"),
            Self::Threads => ("threads", "--threads"),
            Self::GpuLayers => ("gpu_layers", "--gpu-layers"),
            Self::Context => ("context", "--context"),
            Self::Quantize => ("quantize", "--quantize"),
            Self::CacheType => ("cache_type", "--cache-type"),
            Self::Revision => ("revision", "--revision"),
            Self::DraftModel => ("draft_model", "--draft-model"),
        }
    }
}

/// How [`Engine::open_with`](crate::Engine::open_with) loads a model. A setting that the backend cannot honour is an error.
#[derive(Clone, Default)]
pub struct LoadOptions {
    pub(super) backend: Option<Backend>,
    pub(super) threads: Option<usize>,
    pub(super) gpu_layers: Option<usize>,
    pub(super) context: Option<usize>,
    pub(super) quantize: Option<Quantization>,
    #[allow(dead_code, reason = "a build with no runner loads nothing")]
    pub(super) cache_type: Option<CacheType>,
    pub(super) revision: Option<String>,
    pub(super) draft_model: Option<PathBuf>,
    pub(super) skips_head: bool,
    /// The files of `draft_model`, once that is known to be a trained head.
    pub(super) attached_head: Option<PathBuf>,
    progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

impl LoadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The default is our own runner. A GGUF file that it cannot run goes to llama.cpp, in a build that has it.
    #[must_use]
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend: Some(backend), ..self }
    }

    /// The threads of our runner or of llama.cpp. The default is one per performance core. Burn takes no such setting.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// How many layers llama.cpp runs on the GPU. The default is all, if it has one.
    #[must_use]
    pub fn gpu_layers(self, layers: usize) -> Self {
        Self { gpu_layers: Some(layers), ..self }
    }

    /// How many tokens the KV cache holds, over all beams and requests. By default our runner takes what fits in half
    /// of the free memory, llama.cpp takes up to 8,192, and Burn has no bound.
    #[must_use]
    pub fn context(self, tokens: usize) -> Self {
        Self { context: Some(tokens), ..self }
    }

    /// Quantises the weights while our runner loads them. A draft model's are left as they are.
    #[must_use]
    pub fn quantize(self, to: Quantization) -> Self {
        Self { quantize: Some(to), ..self }
    }

    /// On our runner the default is 32 bits with unquantised weights, and 16 with quantised ones.
    #[must_use]
    pub fn cache_type(self, cache_type: CacheType) -> Self {
        Self { cache_type: Some(cache_type), ..self }
    }

    /// A branch, tag or commit of the model on the hub. The default is `main`.
    #[must_use]
    pub fn revision(self, revision: impl Into<String>) -> Self {
        Self { revision: Some(revision.into()), ..self }
    }

    /// Also loads something to draft with: a smaller model with the same tokenizer, or a head that was trained for
    /// this model. Such a head takes the place of the model's own.
    #[must_use]
    pub fn draft_model(self, model: impl Into<PathBuf>) -> Self {
        Self { draft_model: Some(model.into()), ..self }
    }

    /// Whether to load the trained head that comes with the model, if one does. The default is true.
    #[must_use]
    pub fn head(self, is_wanted: bool) -> Self {
        Self { skips_head: !is_wanted, ..self }
    }

    /// Calls `report` as each file is downloaded.
    #[must_use]
    pub fn progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// The model with the head that it is to have.
    #[allow(dead_code, reason = "a build with no runner loads nothing")]
    pub(super) fn checkpoint(&self, name: &Path) -> Result<Checkpoint> {
        let checkpoint = self.loader().head(!self.skips_head && self.attached_head.is_none()).open(name)?;
        match &self.attached_head {
            Some(head) => checkpoint.with_head(head).map_err(|error| Error::DraftModel(Box::new(error.into()))),
            None => Ok(checkpoint),
        }
    }

    pub(super) fn loader(&self) -> Loader {
        let mut loader = Loader::new();
        if let Some(revision) = &self.revision {
            loader = loader.revision(revision);
        }
        if let Some(report) = self.progress.clone() {
            loader = loader.progress(move |progress| report(progress));
        }
        loader
    }
}

impl fmt::Debug for LoadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadOptions")
            .field("backend", &self.backend)
            .field("context", &self.context)
            .finish_non_exhaustive()
    }
}
