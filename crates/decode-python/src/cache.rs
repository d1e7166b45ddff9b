use std::path::PathBuf;

use decode_core::History;
use ngram_cache::CacheOptions;
use pyo3::exceptions::{PyFileNotFoundError, PyOSError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple, PyType};

use crate::arguments::{IdRange, draft_limits, draft_size, optional, unsigned};
use crate::arrays;
use crate::draft::Draft;
use crate::drafter::{Drafter, Kind};
use crate::errors::value_error;
use crate::threads::{interruptible, over_tokens};

/// A pickle is no file, and needs no tokenizer to be named.
const PICKLE_FINGERPRINT: u64 = 0;

/// `vocab_size`, `max_bytes` and `prediction_bytes`.
type Settings = (Option<i64>, Option<i64>, Option<i64>);

#[doc = help!("DraftCache")]
#[pyclass(module = "decode_llm", frozen)]
pub(crate) struct DraftCache {
    pub(crate) cache: ngram_cache::DraftCache,
    ids: IdRange,
    origin: Origin,
}

/// How to make a handle again from a pickle.
enum Origin {
    Settings(Settings),
    /// The handle that was made first, and a scope's name. Handles that are pickled together still share their store.
    Scope(Py<DraftCache>, String),
}

#[pymethods]
impl DraftCache {
    #[classattr]
    const MAX_NODES: usize = ngram_cache::DraftCache::MAX_NODES;

    #[new]
    #[pyo3(signature = (*, vocab_size = None, max_bytes = None, prediction_bytes = None))]
    fn new(vocab_size: Option<i64>, max_bytes: Option<i64>, prediction_bytes: Option<i64>) -> PyResult<Self> {
        let cache = ngram_cache::DraftCache::new(options(max_bytes, prediction_bytes)?).map_err(value_error)?;
        Self::of(cache, (vocab_size, max_bytes, prediction_bytes))
    }

    #[doc = help!("DraftCache.load")]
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
        let options = options(max_bytes, prediction_bytes)?;
        let fingerprint = unsigned("fingerprint", fingerprint)?;
        let cache = interruptible(py, move || ngram_cache::DraftCache::load(path, fingerprint, options))?;
        Self::of(cache.map_err(file_error)?, (vocab_size, max_bytes, prediction_bytes))
    }

    #[doc = help!("DraftCache.save")]
    fn save(&self, py: Python<'_>, path: PathBuf, fingerprint: i128) -> PyResult<()> {
        let (cache, fingerprint) = (self.cache.clone(), unsigned("fingerprint", fingerprint)?);
        interruptible(py, move || cache.save(path, fingerprint))?.map_err(file_error)
    }

    #[doc = help!("DraftCache.update")]
    fn update(&self, py: Python<'_>, path: PathBuf, fingerprint: i128) -> PyResult<()> {
        let (cache, fingerprint) = (self.cache.clone(), unsigned("fingerprint", fingerprint)?);
        interruptible(py, move || cache.update(path, fingerprint))?.map_err(file_error)
    }

    #[doc = help!("DraftCache.scope")]
    fn scope(this: Bound<'_, Self>, name: String) -> Self {
        let Self { cache, ids, origin } = this.get();
        let first = match origin {
            Origin::Settings(_) => this.clone().unbind(),
            Origin::Scope(first, _) => first.clone_ref(this.py()),
        };
        Self { cache: cache.named_scope(&name), ids: *ids, origin: Origin::Scope(first, name) }
    }

    #[doc = help!("DraftCache.insert")]
    #[pyo3(signature = (tokens, prompt_len = 0))]
    fn insert(&self, py: Python<'_>, tokens: &Bound<'_, PyAny>, prompt_len: i64) -> PyResult<()> {
        let (tokens, prompt_len) = (arrays::tokens("tokens", tokens, self.ids)?, unsigned("prompt_len", prompt_len)?);
        if prompt_len > tokens.len() {
            return Err(value_error(format!("prompt_len is {prompt_len}, and there are {} tokens", tokens.len())));
        }
        let cache = self.cache.clone();
        over_tokens(py, tokens.len(), move || cache.insert_history(History::new(&tokens, prompt_len)))
    }

    #[doc = help!("DraftCache.draft")]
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

    #[doc = help!("DraftCache.drafter")]
    fn drafter(&self, prompt: &Bound<'_, PyAny>) -> PyResult<Drafter> {
        let kind = Kind::Ngram(Box::new(self.cache.drafter()));
        Drafter::start(prompt.py(), kind, arrays::tokens("prompt", prompt, self.ids)?, self.ids)
    }

    #[doc = help!("DraftCache.recycler")]
    fn recycler(&self, prompt: &Bound<'_, PyAny>) -> PyResult<Drafter> {
        let kind = Kind::Recycling(Box::new(self.cache.recycler()));
        Drafter::start(prompt.py(), kind, arrays::tokens("prompt", prompt, self.ids)?, self.ids)
    }

    #[doc = help!("DraftCache.sequences")]
    #[getter]
    fn sequences(&self) -> usize {
        self.cache.stats().sequences
    }

    #[doc = help!("DraftCache.tokens")]
    #[getter]
    fn tokens(&self) -> usize {
        self.cache.stats().tokens
    }

    #[doc = help!("DraftCache.bytes")]
    #[getter]
    fn bytes(&self) -> usize {
        self.cache.bytes()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let class = py.get_type::<Self>();
        match &self.origin {
            Origin::Scope(first, name) => (class.getattr("scope")?, (first, name)).into_pyobject(py),
            Origin::Settings(settings) => {
                let mut bytes = Vec::new();
                py.detach(|| self.cache.to_writer(&mut bytes, PICKLE_FINGERPRINT)).map_err(value_error)?;
                (class.getattr("_unpickle")?, (PyBytes::new(py, &bytes), *settings)).into_pyobject(py)
            }
        }
    }

    #[classmethod]
    fn _unpickle(class: &Bound<'_, PyType>, bytes: &[u8], settings: Settings) -> PyResult<Self> {
        let options = options(settings.1, settings.2)?;
        let cache = class.py().detach(|| ngram_cache::DraftCache::from_reader(bytes, PICKLE_FINGERPRINT, options));
        Self::of(cache.map_err(value_error)?, settings)
    }
}

impl DraftCache {
    fn of(cache: ngram_cache::DraftCache, settings: Settings) -> PyResult<Self> {
        let ids = settings.0.map_or(Ok(IdRange::ANY), IdRange::of_vocabulary)?;
        Ok(Self { cache, ids, origin: Origin::Settings(settings) })
    }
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
