//! Checks the arguments that are not arrays. Each error names its argument.

use decode_core::{DraftLimits, TokenId};
use pyo3::prelude::*;
use token_data::Stage;

use crate::arrays::convert;
use crate::errors::value_error;

/// Far above any tokenizer's size. Buffers as wide as the vocabulary are taken before any row is seen.
const MAX_VOCAB_SIZE: usize = 1 << 24;

pub(crate) fn unsigned<T: TryFrom<i128>>(name: &str, value: impl Into<i128>) -> PyResult<T> {
    let (value, bits) = (value.into(), 8 * size_of::<T>());
    T::try_from(value).map_err(|_| value_error(format!("{name} is {value}; it must be from 0 to 2**{bits} - 1")))
}

pub(crate) fn optional<T: TryFrom<i128>>(name: &str, value: Option<impl Into<i128>>) -> PyResult<Option<T>> {
    value.map(|value| unsigned(name, value)).transpose()
}

/// A count from 1 to `max`.
pub(crate) fn positive(name: &str, value: i64, max: usize) -> PyResult<usize> {
    let count = usize::try_from(value).ok().filter(|count| (1..=max).contains(count));
    count.ok_or_else(|| value_error(format!("{name} is {value}; it must be from 1 to {max}")))
}

/// The ids that an argument may hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct IdRange {
    pub(crate) end: usize,
}

impl IdRange {
    /// For when the vocabulary is not known.
    pub(crate) const ANY: Self = Self { end: TokenId::MAX as usize };

    pub(crate) fn of_vocabulary(vocab_size: i64) -> PyResult<Self> {
        Ok(Self { end: positive("vocab_size", vocab_size, MAX_VOCAB_SIZE)? })
    }

    pub(crate) fn check(self, name: &str, id: impl Into<i64>) -> PyResult<TokenId> {
        let (id, end) = (id.into(), self.end);
        let token = TokenId::try_from(id).ok().filter(|&token| (token as usize) < end);
        token.ok_or_else(|| {
            value_error(format!("{name}: token id {id} is out of range; ids must be from 0 to below {end}"))
        })
    }

    pub(crate) fn check_all(self, name: &str, ids: &[TokenId]) -> PyResult<()> {
        ids.iter().try_for_each(|&id| self.check(name, id).map(drop))
    }
}

pub(crate) fn draft_limits(base: DraftLimits, depth: Option<i64>, branching: Option<i64>) -> PyResult<DraftLimits> {
    let depth = optional("depth", depth)?.unwrap_or(usize::MAX);
    let branching = optional("branching", branching)?.unwrap_or(usize::MAX);
    Ok(base.depth(depth.min(base.depth)).branching(branching.min(base.branching)))
}

pub(crate) fn draft_size(nodes: i64, min_score: f32) -> PyResult<DraftLimits> {
    let (nodes, max) = (unsigned("nodes", nodes)?, ngram_cache::DraftCache::MAX_NODES);
    if nodes > max {
        return Err(value_error(format!("nodes is {nodes}; a draft has at most {max} guesses")));
    }
    if !(0.0..=1.0).contains(&min_score) {
        return Err(value_error(format!("min_score is {min_score}; it must be from 0 to 1")));
    }
    Ok(DraftLimits::new(nodes).min_score(min_score))
}

pub(crate) fn to_json(name: &str, value: &Bound<'_, PyAny>) -> PyResult<String> {
    convert(value.py())?.call_method1("to_json", (name, value))?.extract()
}

pub(crate) fn stages(name: &str, value: Option<&Bound<'_, PyAny>>) -> PyResult<Vec<Stage>> {
    let Some(value) = value else { return Ok(Vec::new()) };
    let list: serde_json::Value = serde_json::from_str(&to_json(name, value)?).map_err(value_error)?;
    serde_json::from_value(list).map_err(|error| value_error(format!("{name}: {error}")))
}
