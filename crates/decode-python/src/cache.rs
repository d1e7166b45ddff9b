use std::path::PathBuf;

use decode_core::History;
use ngram_cache::CacheOptions;
use pyo3::exceptions::{PyFileNotFoundError, PyOSError};
use pyo3::prelude::*;

use crate::arguments::{IdRange, draft_limits, draft_size, optional, unsigned};
use crate::arrays;
use crate::draft::Draft;
use crate::drafter::{Drafter, Kind};
use crate::errors::value_error;
use crate::threads::{interruptible, over_tokens};

/// A bounded store of finished requests and of the model's predictions.
#[pyclass(module = "decode_llm", frozen)]
pub(crate) struct DraftCache {
    pub(crate) cache: ngram_cache::DraftCache,
    ids: IdRange,
}

#[pymethods]
impl DraftCache {
    #[classattr]
    const MAX_NODES: usize = ngram_cache::DraftCache::MAX_NODES;

    #[new]
    #[pyo3(signature = (*, vocab_size = None, max_bytes = None, prediction_bytes = None))]
    fn new(vocab_size: Option<i64>, max_bytes: Option<i64>, prediction_bytes: Option<i64>) -> PyResult<Self> {
        let cache = ngram_cache::DraftCache::new(options(max_bytes, prediction_bytes)?).map_err(value_error)?;
        Ok(Self { cache, ids: id_range(vocab_size)? })
    }

    #[staticmethod]
    #[pyo3(signature = (path, fingerprint, *, vocab_size = None, max_bytes = None, prediction_bytes = None))]
    fn load(
        py: Python<'_>,
        path: PathBuf,
        fingerprint: i128,
        vocab_size: Option<i64>,
        max_bytes: Option<i64>,
        prediction_bytes: Option<i64>,
    ) -> PyResult<Self> {
        let (ids, options) = (id_range(vocab_size)?, options(max_bytes, prediction_bytes)?);
        let fingerprint = unsigned("fingerprint", fingerprint)?;
        let cache = interruptible(py, move || ngram_cache::DraftCache::load(path, fingerprint, options))?;
        Ok(Self { cache: cache.map_err(file_error)?, ids })
    }

    fn save(&self, py: Python<'_>, path: PathBuf, fingerprint: i128) -> PyResult<()> {
        let (cache, fingerprint) = (self.cache.clone(), unsigned("fingerprint", fingerprint)?);
        interruptible(py, move || cache.save(path, fingerprint))?.map_err(file_error)
    }

    fn update(&self, py: Python<'_>, path: PathBuf, fingerprint: i128) -> PyResult<()> {
        let (cache, fingerprint) = (self.cache.clone(), unsigned("fingerprint", fingerprint)?);
        interruptible(py, move || cache.update(path, fingerprint))?.map_err(file_error)
    }

    fn scope(&self, name: &str) -> Self {
        Self { cache: self.cache.named_scope(name), ids: self.ids }
    }

    #[pyo3(signature = (tokens, prompt_len = 0))]
    fn insert(&self, py: Python<'_>, tokens: &Bound<'_, PyAny>, prompt_len: i64) -> PyResult<()> {
        let (tokens, prompt_len) = (arrays::tokens("tokens", tokens, self.ids)?, unsigned("prompt_len", prompt_len)?);
        if prompt_len > tokens.len() {
            return Err(value_error(format!("prompt_len is {prompt_len}, and there are {} tokens", tokens.len())));
        }
        let cache = self.cache.clone();
        over_tokens(py, tokens.len(), move || cache.insert_history(History::new(&tokens, prompt_len)))
    }

    #[pyo3(signature = (context, nodes, *, depth = None, branching = None, min_score = 0.0))]
    fn draft(
        &self,
        context: &Bound<'_, PyAny>,
        nodes: i64,
        depth: Option<i64>,
        branching: Option<i64>,
        min_score: f32,
    ) -> PyResult<Draft> {
        let limits = draft_limits(draft_size(nodes, min_score)?, depth, branching)?;
        let context = arrays::tokens("context", context, self.ids)?;
        if context.is_empty() {
            return Err(value_error("context is empty; a draft grows from its last token"));
        }
        let mut draft = decode_core::Draft::default();
        self.cache.draft(&context, limits, &mut draft);
        Ok(Draft(draft))
    }

    fn drafter(&self, prompt: &Bound<'_, PyAny>) -> PyResult<Drafter> {
        let kind = Kind::Ngram(Box::new(self.cache.drafter()));
        Drafter::start(prompt.py(), kind, arrays::tokens("prompt", prompt, self.ids)?, self.ids)
    }

    fn recycler(&self, prompt: &Bound<'_, PyAny>) -> PyResult<Drafter> {
        let kind = Kind::Recycling(Box::new(self.cache.recycler()));
        Drafter::start(prompt.py(), kind, arrays::tokens("prompt", prompt, self.ids)?, self.ids)
    }

    #[getter]
    fn sequences(&self) -> usize {
        self.cache.stats().sequences
    }

    #[getter]
    fn tokens(&self) -> usize {
        self.cache.stats().tokens
    }

    #[getter]
    fn bytes(&self) -> usize {
        self.cache.bytes()
    }
}

fn id_range(vocab_size: Option<i64>) -> PyResult<IdRange> {
    vocab_size.map_or(Ok(IdRange::ANY), IdRange::of_vocabulary)
}

fn options(max_bytes: Option<i64>, prediction_bytes: Option<i64>) -> PyResult<CacheOptions> {
    let mut options = CacheOptions::default();
    if let Some(bytes) = optional("max_bytes", max_bytes)? {
        options = options.max_bytes(bytes);
    }
    if let Some(bytes) = optional("prediction_bytes", prediction_bytes)? {
        options = options.prediction_bytes(bytes);
    }
    Ok(options)
}

fn file_error(error: ngram_cache::Error) -> PyErr {
    match &error {
        _ if error.is_not_found() => PyFileNotFoundError::new_err(error.to_string()),
        ngram_cache::Error::File { cause, .. } if matches!(**cause, ngram_cache::Error::Io(_)) => {
            PyOSError::new_err(error.to_string())
        }
        _ => value_error(error),
    }
}
