use decode_core::TokenId;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arguments::{IdRange, unsigned};
use crate::arrays;
use crate::errors::value_error;
use crate::threads::over_tokens;

#[doc = help!("ClosedSet")]
#[pyclass(module = "decode_llm", frozen, sequence)]
pub(crate) struct ClosedSet {
    pub(crate) set: decode_beam::ClosedSet,
    /// The set that this one was taken from, and the indices that it left out. Pickles share it as the sets do.
    origin: Option<(Py<Self>, Vec<usize>)>,
}

#[pymethods]
impl ClosedSet {
    #[new]
    fn new(items: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self { set: build("items", items, IdRange::ANY)?, origin: None })
    }

    #[doc = help!("ClosedSet.without")]
    fn without(this: Bound<'_, Self>, indices: &Bound<'_, PyAny>) -> PyResult<Self> {
        let indices = arrays::unordered_integers("indices", indices)?.into_iter();
        let indices: Vec<usize> = indices.map(|index| unsigned("an index", index)).collect::<PyResult<_>>()?;
        let set = this.get().set.without(indices.iter().copied()).map_err(value_error)?;
        Ok(Self { set, origin: Some((this.unbind(), indices)) })
    }

    #[doc = help!("ClosedSet.index")]
    fn index(&self, tokens: &Bound<'_, PyAny>) -> PyResult<usize> {
        let tokens = arrays::tokens("tokens", tokens, IdRange::ANY)?;
        self.set.index_of(&tokens).ok_or_else(|| value_error(format!("{tokens:?} is not in the set")))
    }

    fn __len__(&self) -> usize {
        self.set.item_count()
    }

    fn __getitem__(&self, index: i64) -> PyResult<Vec<TokenId>> {
        let item = usize::try_from(index).ok().and_then(|index| self.set.item(index));
        item.ok_or_else(|| PyIndexError::new_err(format!("the set has no item {index}")))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let class = py.get_type::<Self>();
        match &self.origin {
            Some((origin, indices)) => (class.getattr("without")?, (origin, indices)).into_pyobject(py),
            None => {
                let items: Vec<_> = (0..).map_while(|index| self.set.item(index)).collect();
                (class, (items,)).into_pyobject(py)
            }
        }
    }
}

/// The set that an argument is, or else one that is built from its sequences.
pub(crate) fn read(name: &str, value: &Bound<'_, PyAny>, ids: IdRange) -> PyResult<decode_beam::ClosedSet> {
    match value.cast::<ClosedSet>() {
        Ok(built) => Ok(built.get().set.clone()),
        Err(_) => build(name, value, ids),
    }
}

fn build(name: &str, items: &Bound<'_, PyAny>, ids: IdRange) -> PyResult<decode_beam::ClosedSet> {
    let lists = arrays::token_lists(name, items, ids)?;
    let tokens = lists.iter().map(Vec::len).sum();
    over_tokens(items.py(), tokens, move || decode_beam::ClosedSet::new(lists))?.map_err(value_error)
}
