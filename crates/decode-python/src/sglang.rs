//! What `decode_llm.sglang` is built on.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use decode_core::{TokenId, TokenTree};
use ngram_cache::sglang::{MatchType, NgramCache, Settings};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::arguments::{IdRange, positive, unsigned};
use crate::arrays::{self, Int64Array};
use crate::draft::{Draft, MAX_NODES};
use crate::errors::value_error;
use crate::threads::over_tokens;

const PADDING: TokenId = 0;

type TokensAndMasks<'py> = (Int64Array<'py>, Int64Array<'py>);

/// The trie of SGLang 0.5.9.
#[pyclass(module = "decode_llm._native", frozen)]
pub(crate) struct SglangTrie {
    cache: Arc<NgramCache>,
    /// The tokens put since the last wait.
    queued_tokens: AtomicUsize,
}

#[pymethods]
impl SglangTrie {
    #[new]
    #[allow(clippy::too_many_arguments, reason = "they are SGLang's")]
    fn new(
        branch_length: i64,
        min_match_window_size: i64,
        max_match_window_size: i64,
        min_bfs_breadth: i64,
        max_bfs_breadth: i64,
        draft_token_num: i64,
        match_type: &str,
        capacity: i64,
    ) -> PyResult<Self> {
        let match_type = match match_type {
            "BFS" => MatchType::Bfs,
            "PROB" => MatchType::Prob,
            other => return Err(value_error(format!("match_type is {other:?}; it must be \"BFS\" or \"PROB\""))),
        };
        let settings = Settings::default()
            .branch_length(unsigned("branch_length", branch_length)?)
            .min_match_window_size(unsigned("min_match_window_size", min_match_window_size)?)
            .max_match_window_size(unsigned("max_match_window_size", max_match_window_size)?)
            .min_bfs_breadth(unsigned("min_bfs_breadth", min_bfs_breadth)?)
            .max_bfs_breadth(unsigned("max_bfs_breadth", max_bfs_breadth)?)
            .draft_token_num(unsigned("draft_token_num", draft_token_num)?)
            .match_type(match_type)
            .capacity(unsigned("capacity", capacity)?);
        let cache = Arc::new(NgramCache::new(settings).map_err(value_error)?);
        Ok(Self { cache, queued_tokens: AtomicUsize::new(0) })
    }

    fn batch_put(&self, batch_tokens: &Bound<'_, PyAny>) -> PyResult<()> {
        let sequences = arrays::token_lists("batch_tokens", batch_tokens, IdRange::ANY)?;
        self.queued_tokens.fetch_add(sequences.iter().map(Vec::len).sum(), Ordering::Relaxed);
        self.cache.batch_put(sequences);
        Ok(())
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        self.wait(py, NgramCache::synchronize)
    }

    fn reset(&self, py: Python<'_>) -> PyResult<()> {
        self.wait(py, NgramCache::reset)
    }

    fn batch_get<'py>(&self, batch_tokens: &Bound<'py, PyAny>) -> PyResult<TokensAndMasks<'py>> {
        let batch = self.cache.batch_get(arrays::token_lists("batch_tokens", batch_tokens, IdRange::ANY)?);
        Ok(flat_arrays(batch_tokens.py(), batch.tokens(), batch.masks()))
    }
}

impl SglangTrie {
    fn wait(&self, py: Python<'_>, wait: fn(&NgramCache)) -> PyResult<()> {
        let (cache, queued) = (self.cache.clone(), self.queued_tokens.load(Ordering::Relaxed));
        over_tokens(py, queued, move || wait(&cache))?;
        self.queued_tokens.store(0, Ordering::Relaxed);
        Ok(())
    }
}

/// Lays drafts out as SGLang's worker takes them: level by level, and padded to `slots` nodes each.
#[pyfunction]
pub(crate) fn pack_drafts<'py>(
    py: Python<'py>,
    drafts: Vec<Bound<'py, Draft>>,
    slots: i64,
    as_chains: bool,
) -> PyResult<TokensAndMasks<'py>> {
    let slots = positive("slots", slots, MAX_NODES)?;
    let (mut tokens, mut masks) = (Vec::new(), Vec::new());
    for draft in drafts {
        let mut tree = level_by_level(draft.get().tree()).map_err(value_error)?;
        tree.truncate(slots);
        for slot in tree.len()..slots {
            tree.push(PADDING, Some(if as_chains { slot - 1 } else { 0 })).map_err(value_error)?;
        }
        tokens.extend(tree.tokens());
        masks.extend(tree.mask());
    }
    Ok(flat_arrays(py, &tokens, &masks))
}

fn level_by_level(tree: &TokenTree) -> decode_core::Result<TokenTree> {
    let mut ordered = TokenTree::from_parents([(tree.tokens()[0], None)])?;
    let mut old_nodes = vec![0];
    for parent in 0..tree.len() {
        for child in tree.children(old_nodes[parent]) {
            ordered.push(tree.tokens()[child], Some(parent))?;
            old_nodes.push(child);
        }
    }
    Ok(ordered)
}

fn flat_arrays<'py>(py: Python<'py>, tokens: &[TokenId], masks: &[bool]) -> TokensAndMasks<'py> {
    (arrays::token_array(py, tokens), PyArray1::from_iter(py, masks.iter().map(|&seen| i64::from(seen))))
}

/// Checked copies of `sequences`, so that a bad id fails the call that brings it, and not a later one.
#[pyfunction]
pub(crate) fn token_lists(name: &str, sequences: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<TokenId>>> {
    arrays::token_lists(name, sequences, IdRange::ANY)
}
