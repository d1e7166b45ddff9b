//! Reads arrays in place where they have the right type and layout. `_convert.py` converts or refuses the rest.

use decode_core::{FlatRows, TokenId};
use numpy::{Element, PyArray1, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::arguments::IdRange;
use crate::errors::value_error;

pub(crate) type Int64Array<'py> = Bound<'py, PyArray1<i64>>;

/// An aligned array in C order.
pub(crate) struct Array<'py, T: Element>(PyReadonlyArrayDyn<'py, T>);

impl<'py, T: Element> Array<'py, T> {
    pub(crate) fn in_place(value: &Bound<'py, PyAny>, ndim: usize) -> Option<Self> {
        let array = value.cast::<PyArrayDyn<T>>().ok()?;
        if array.ndim() != ndim || !array.is_c_contiguous() || !array.is_aligned() {
            return None;
        }
        array.try_readonly().ok().map(Self)
    }

    /// Takes what `_convert.py` returned.
    pub(crate) fn converted(value: &Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(Self(value.cast::<PyArrayDyn<T>>()?.try_readonly()?))
    }

    fn read(converter: &str, name: &str, value: &Bound<'py, PyAny>, ndim: usize) -> PyResult<Self> {
        match Self::in_place(value, ndim) {
            Some(array) => Ok(array),
            None => Self::converted(&convert(value.py())?.call_method1(converter, (name, value, ndim))?),
        }
    }

    pub(crate) fn values(&self) -> PyResult<&[T]> {
        Ok(self.0.as_slice()?)
    }

    pub(crate) fn shape(&self) -> &[usize] {
        self.0.shape()
    }
}

impl Array<'_, f32> {
    /// The rows of an array of two dimensions.
    pub(crate) fn rows(&self) -> PyResult<FlatRows<'_>> {
        let empty = |_| value_error(format!("rows has shape {:?}; a row must have logits", self.shape()));
        FlatRows::new(self.values()?, self.shape()[1]).map_err(empty)
    }
}

pub(crate) fn convert(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: pyo3::sync::PyOnceLock<Py<PyModule>> = pyo3::sync::PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("decode_llm._convert").map(Bound::unbind))?.bind(py))
}

pub(crate) fn floats<'py>(name: &str, value: &Bound<'py, PyAny>, ndim: usize) -> PyResult<Array<'py, f32>> {
    Array::read("floats", name, value, ndim)
}

pub(crate) fn integers(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Vec<i64>> {
    if value.is_instance_of::<PyList>()
        && let Ok(list) = value.extract()
    {
        return Ok(list);
    }
    Ok(Array::read("integers", name, value, 1)?.values()?.to_vec())
}

/// Like [`integers`], and a set or any other iterable will do.
pub(crate) fn unordered_integers(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Vec<i64>> {
    if value.hasattr("__array__")? {
        return integers(name, value);
    }
    integers(name, PyList::new(value.py(), value.try_iter()?.collect::<PyResult<Vec<_>>>()?)?.as_any())
}

pub(crate) fn tokens(name: &str, value: &Bound<'_, PyAny>, range: IdRange) -> PyResult<Vec<TokenId>> {
    integers(name, value)?.into_iter().map(|id| range.check(name, id)).collect()
}

/// Sequences of any lengths.
pub(crate) fn token_lists(name: &str, value: &Bound<'_, PyAny>, range: IdRange) -> PyResult<Vec<Vec<TokenId>>> {
    let name = format!("an item of {name}");
    // Row by row, a million rows of a tensor would take seconds.
    if value.getattr("ndim").is_ok_and(|ndim| ndim.eq(2).unwrap_or(false)) {
        let array = Array::<i64>::read("integers", &name, value, 2)?;
        let (values, width) = (array.values()?, array.shape()[1]);
        let row = |row: usize| values[row * width..][..width].iter().map(|&id| range.check(&name, id)).collect();
        return (0..array.shape()[0]).map(row).collect();
    }
    value.try_iter()?.map(|list| tokens(&name, &list?, range)).collect()
}

/// For each row, the tokens of `ids` with their values in `logits`.
pub(crate) fn top_lists(
    ids: &Bound<'_, PyAny>,
    logits: &Bound<'_, PyAny>,
    range: IdRange,
) -> PyResult<Vec<Vec<(TokenId, f32)>>> {
    let (ids, logits) = (Array::<i64>::read("integers", "ids", ids, 2)?, floats("logits", logits, 2)?);
    let (shape, other) = (ids.shape(), logits.shape());
    if shape != other || shape[1] == 0 {
        let problem = format!("ids has shape {shape:?} and logits {other:?}; both must be [rows, k], with k above 0");
        return Err(value_error(problem));
    }
    let pairs = |(ids, logits): (&[i64], &[f32])| {
        ids.iter().zip(logits).map(|(&id, &logit)| Ok((range.check("ids", id)?, logit))).collect()
    };
    ids.values()?.chunks(shape[1]).zip(logits.values()?.chunks(shape[1])).map(pairs).collect()
}

pub(crate) fn token_array<'py>(py: Python<'py>, tokens: &[TokenId]) -> Int64Array<'py> {
    PyArray1::from_iter(py, tokens.iter().map(|&token| i64::from(token)))
}
