use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use decode_core::TokenId;
use decode_engine::{Engine, LoadOptions, Request};
use pyo3::prelude::*;

use super::errors::{load_error, request_error};
use super::process::InThisProcess;
use super::receiver::Receiver;
use super::wakers::Wakers;
use crate::arguments::{IdRange, optional, positive};
use crate::arrays;
use crate::cache::DraftCache;
use crate::errors::value_error;
use crate::threads::{interruptible, over_tokens};

/// The limits of the command's flags.
const MAX_THREADS: usize = 1024;
const MAX_BATCH_SIZE: usize = 256;

#[doc = help!("Handle")]
#[pyclass(module = "decode_llm._native", frozen)]
pub(crate) struct Handle {
    running: InThisProcess<(decode_engine::Handle, Wakers)>,
    #[pyo3(get)]
    fingerprint: u64,
    #[pyo3(get)]
    context: usize,
}

#[pymethods]
impl Handle {
    #[new]
    #[allow(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn new(
        py: Python<'_>,
        model: PathBuf,
        revision: Option<String>,
        draft_model: Option<PathBuf>,
        head: bool,
        threads: Option<i64>,
        context: Option<i64>,
        quantize: Option<&str>,
        cache_type: Option<&str>,
        batch_size: Option<i64>,
        draft_cache: Option<&DraftCache>,
    ) -> PyResult<Self> {
        let batch_size = batch_size.map(|size| positive("batch_size", size, MAX_BATCH_SIZE)).transpose()?;
        let mut options = LoadOptions::new().head(head);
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
            options = options.quantize(named("quantize", name)?);
        }
        if let Some(name) = cache_type {
            options = options.cache_type(named("cache_type", name)?);
        }

        let mut engine = interruptible(py, move || Engine::open_with(model, &options))?.map_err(load_error)?;
        if let Some(size) = batch_size {
            engine = engine.batch_size(size);
        }
        if let Some(cache) = draft_cache {
            engine = engine.draft_cache(cache.cache.clone());
        }
        // The callers are the program's own threads and tasks, which have nowhere else to go.
        let handle = engine.queue_size(usize::MAX).spawn().map_err(request_error)?;
        let (fingerprint, context) = (handle.tokenizer().fingerprint(), handle.context());
        Ok(Self { running: InThisProcess::new((handle, Wakers::start()?)), fingerprint, context })
    }

    fn submit(&self, py: Python<'_>, request: String, defaults: String) -> PyResult<Receiver> {
        let receiver = self.call(py, move |handle| handle.submit(read(&request, &defaults)?))?;
        Ok(Receiver::new(receiver, self.running.get()?.1.clone()))
    }

    fn render(&self, py: Python<'_>, request: String) -> PyResult<String> {
        self.call(py, move |handle| handle.render(&Request::from_json(&request)?))
    }

    fn prompt_tokens(&self, py: Python<'_>, request: String) -> PyResult<Vec<TokenId>> {
        self.call(py, move |handle| handle.prompt_tokens(&Request::from_json(&request)?))
    }

    fn tokenize(&self, py: Python<'_>, text: String, add_special_tokens: bool) -> PyResult<Vec<TokenId>> {
        // The handle's own method refuses a text far past the context, and an app may want to cut such a text up.
        let tokenizer = self.running.get()?.0.tokenizer().clone();
        let length = text.len();
        let encode = move || if add_special_tokens { tokenizer.encode(&text) } else { tokenizer.encode_bare(&text) };
        over_tokens(py, length, encode)?.map_err(value_error)
    }

    fn detokenize(&self, py: Python<'_>, tokens: &Bound<'_, PyAny>, skip_special_tokens: bool) -> PyResult<String> {
        let (handle, tokens) = (self.running.get()?.0.clone(), arrays::tokens("tokens", tokens, IdRange::ANY)?);
        over_tokens(py, tokens.len(), move || handle.detokenize(&tokens, skip_special_tokens))?.map_err(request_error)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let Some(handle) = self.running.unless_forked().map(|(handle, _)| handle.clone()) else { return Ok(()) };
        handle.cancel_all();
        interruptible(py, move || handle.shutdown())
    }
}

impl Handle {
    fn call<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(decode_engine::Handle) -> decode_engine::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let handle = self.running.get()?.0.clone();
        interruptible(py, move || work(handle))?.map_err(request_error)
    }
}

#[doc = help!("check_request")]
#[pyfunction]
pub(crate) fn check_request(py: Python<'_>, request: &str, defaults: &str) -> PyResult<()> {
    py.detach(|| read(request, defaults)?.check()).map_err(request_error)
}

fn read(request: &str, defaults: &str) -> decode_engine::Result<Request> {
    Ok(Request::from_json(request)?.with_defaults(&Request::from_json(defaults)?))
}

fn named<T: FromStr<Err: Display>>(option: &str, name: &str) -> PyResult<T> {
    name.to_lowercase().parse().map_err(|error| value_error(format!("{option}: {error}")))
}
