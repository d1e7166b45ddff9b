use std::num::NonZeroU32;

use decode_core::CacheType;
use llama_cpp_2::context::params::{KvCacheType, LlamaContextParams};
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;

use crate::context::{MAX_THREADS, MAX_TOKENS};
use crate::error::in_range;
use crate::{Error, Result, ffi};

/// llama.cpp takes the memory of its whole cache at the start, which for a model's full context can be gigabytes.
const DEFAULT_CONTEXT: u32 = 8192;

/// The usual settings, for [`LlamaCppModel::open_with`](crate::LlamaCppModel::open_with), which checks them.
#[derive(Clone, Debug, Default)]
pub struct LlamaCppOptions {
    threads: Option<usize>,
    context: Option<usize>,
    gpu_layers: Option<usize>,
    cache_type: Option<CacheType>,
}

impl LlamaCppOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of threads. The default is one per core.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// How many tokens the cache holds, over all branches. llama.cpp takes the memory for them at once, so the default
    /// is 8,192 even for a model with a longer context.
    #[must_use]
    pub fn context(self, tokens: usize) -> Self {
        Self { context: Some(tokens), ..self }
    }

    /// How many layers run on the GPU. The default is all of them if there is one.
    #[must_use]
    pub fn gpu_layers(self, layers: usize) -> Self {
        Self { gpu_layers: Some(layers), ..self }
    }

    /// The numbers of the KV cache. The default is llama.cpp's, f16. It has no i16, and its q8_0 needs heads of a
    /// multiple of 32 numbers.
    #[must_use]
    pub fn cache_type(self, cache_type: CacheType) -> Self {
        Self { cache_type: Some(cache_type), ..self }
    }

    pub(crate) fn model_params(&self) -> Result<LlamaModelParams> {
        match self.gpu_layers {
            Some(layers @ 1..) if !ffi::backend().supports_gpu_offload() => Err(Error::NoGpu { layers }),
            Some(layers) => Ok(LlamaModelParams::default().with_n_gpu_layers(layers.min(i32::MAX as usize) as u32)),
            None => Ok(LlamaModelParams::default()),
        }
    }

    pub(crate) fn context_params(&self, model: &LlamaModel) -> Result<LlamaContextParams> {
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        let threads = in_range("the number of threads", self.threads.unwrap_or_else(cores), 1, MAX_THREADS)? as i32;
        let context = self.context.unwrap_or(model.n_ctx_train().min(DEFAULT_CONTEXT) as usize);
        let context = NonZeroU32::new(in_range("the context", context, 1, MAX_TOKENS)?);
        let params =
            LlamaContextParams::default().with_n_ctx(context).with_n_threads(threads).with_n_threads_batch(threads);
        Ok(match self.cache_type.unwrap_or(CacheType::F16) {
            CacheType::F16 => params,
            CacheType::Q8_0 => params.with_type_k(KvCacheType::Q8_0).with_type_v(KvCacheType::Q8_0),
            cache_type @ CacheType::I16 => return Err(Error::CacheType { cache_type }),
            // Flash attention would round the cache to 16 bits each time it read it.
            CacheType::F32 => params
                .with_type_k(KvCacheType::F32)
                .with_type_v(KvCacheType::F32)
                .with_flash_attention_policy(llama_cpp_sys_2::LLAMA_FLASH_ATTN_TYPE_DISABLED),
        })
    }
}
