mod shared;
mod stream;

use std::path::PathBuf;
use std::sync::Arc;

use decode_engine::{CacheType, Error, LoadOptions, Quantization, Request};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use shared::SharedEngine;
pub(crate) use stream::{Event, Stream};

use crate::arguments::{optional, positive, to_json};
use crate::cache::DraftCache;
use crate::errors::value_error;
use crate::threads::interruptible;

/// The limits of the command's flags.
const MAX_THREADS: usize = 1024;
const MAX_BATCH_SIZE: usize = 256;

/// A model on our CPU runner, which answers the requests of `decode generate`.
#[pyclass(module = "decode_llm", frozen)]
pub(crate) struct Engine {
    shared: Arc<SharedEngine>,
    #[pyo3(get)]
    fingerprint: u64,
}

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (
        model, *, revision = None, draft_model = None, threads = None, context = None, quantize = None,
        cache_type = None, batch_size = None, draft_cache = None,
    ))]
    #[allow(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn new(
        py: Python<'_>,
        model: PathBuf,
        revision: Option<String>,
        draft_model: Option<PathBuf>,
        threads: Option<i64>,
        context: Option<i64>,
        quantize: Option<&str>,
        cache_type: Option<&str>,
        batch_size: Option<i64>,
        draft_cache: Option<&DraftCache>,
    ) -> PyResult<Self> {
        let batch_size = batch_size.map(|size| positive("batch_size", size, MAX_BATCH_SIZE)).transpose()?;
        let mut options = LoadOptions::new();
        if let Some(revision) = revision {
            options = options.revision(revision);
        }
        if let Some(model) = draft_model {
            options = options.draft_model(model);
        }
        if let Some(threads) = threads {
            options = options.threads(positive("threads", threads, MAX_THREADS)?);
        }
        if let Some(tokens) = optional("context", context)? {
            options = options.context(tokens);
        }
        if let Some(name) = quantize {
            options = options.quantize(quantization(name)?);
        }
        if let Some(name) = cache_type {
            options = options.cache_type(cache_width(name)?);
        }

        let opened = interruptible(py, move || decode_engine::Engine::open_with(model, &options))?;
        let mut engine = opened.map_err(load_error)?;
        if let Some(size) = batch_size {
            engine = engine.batch_size(size);
        }
        if let Some(cache) = draft_cache {
            engine = engine.draft_cache(cache.cache.clone());
        }
        Ok(Self { fingerprint: engine.tokenizer().fingerprint(), shared: SharedEngine::new(engine) })
    }

    #[pyo3(signature = (**keys))]
    fn generate(&self, py: Python<'_>, keys: Option<&Bound<'_, PyDict>>) -> PyResult<Option<Py<PyAny>>> {
        let (mut stream, mut answer) = (self.stream(py, keys)?, None);
        while let Some(event) = stream.__next__(py)? {
            answer = event.answer;
        }
        Ok(answer)
    }

    #[pyo3(signature = (**keys))]
    fn stream(&self, py: Python<'_>, keys: Option<&Bound<'_, PyDict>>) -> PyResult<Stream> {
        let request = match keys {
            Some(keys) => Request::from_json(&to_json("request", keys)?).map_err(value_error)?,
            None => Request::new(),
        };
        let shared = self.shared.clone();
        interruptible(py, move || shared.submit(request))?.map(Stream::new).map_err(value_error)
    }
}

fn quantization(name: &str) -> PyResult<Quantization> {
    match name.to_lowercase().as_str() {
        "q8_0" => Ok(Quantization::Q8_0),
        "q4_0" => Ok(Quantization::Q4_0),
        _ => Err(value_error(format!("quantize is {name:?}; it must be \"q8_0\" or \"q4_0\""))),
    }
}

fn cache_width(name: &str) -> PyResult<CacheType> {
    match name.to_lowercase().as_str() {
        "f32" => Ok(CacheType::F32),
        "f16" => Ok(CacheType::F16),
        _ => Err(value_error(format!("cache_type is {name:?}; it must be \"f32\" or \"f16\""))),
    }
}

fn load_error(error: Error) -> PyErr {
    match error {
        Error::BadOption { .. } => value_error(error),
        _ => PyOSError::new_err(error.to_string()),
    }
}
