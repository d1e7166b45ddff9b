use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use decode_checkpoint::{Loader, Progress};

/// What runs a model. Each needs the feature of its [name](Self::name).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Our own runner, for safetensors and GGUF.
    Cpu,
    /// llama.cpp, for GGUF files of any architecture.
    LlamaCpp,
    /// Burn on the CPU, through `ndarray`.
    NdArray,
    /// Burn on the CPU.
    Flex,
    /// Burn on a GPU.
    Wgpu,
}

impl Backend {
    /// Its name on the command line, which is also its feature's.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::LlamaCpp => "llama-cpp",
            Self::NdArray => "ndarray",
            Self::Flex => "flex",
            Self::Wgpu => "wgpu",
        }
    }
}

/// A block type to quantise weights to while they are loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantization {
    /// 8.5 bits a weight.
    Q8_0,
    /// 4.5 bits a weight.
    Q4_0,
}

/// The width of the KV cache's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CacheType {
    /// 32 bits.
    F32,
    /// 16 bits.
    F16,
}

/// How [`Engine::open_with`](crate::Engine::open_with) loads a model. A setting that the backend cannot honour is an error.
#[derive(Clone, Default)]
pub struct LoadOptions {
    pub(super) backend: Option<Backend>,
    #[allow(dead_code, reason = "only our runner and llama.cpp read it")]
    pub(super) threads: Option<usize>,
    pub(super) gpu_layers: Option<usize>,
    pub(super) context: Option<usize>,
    pub(super) quantize: Option<Quantization>,
    #[allow(dead_code, reason = "a build with no runner loads nothing")]
    pub(super) cache_type: Option<CacheType>,
    pub(super) revision: Option<String>,
    pub(super) draft_model: Option<PathBuf>,
    progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

impl LoadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// By default a GGUF file runs on llama.cpp if that feature is on, and all else on our own runner.
    #[must_use]
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend: Some(backend), ..self }
    }

    /// The threads of our runner or of llama.cpp. The default is one per core. Burn chooses its own.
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

    /// Also loads a smaller model with the same tokenizer, to draft with.
    #[must_use]
    pub fn draft_model(self, model: impl Into<PathBuf>) -> Self {
        Self { draft_model: Some(model.into()), ..self }
    }

    /// Calls `report` as each file is downloaded.
    #[must_use]
    pub fn progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    #[allow(dead_code, reason = "a build with no runner loads nothing")]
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
