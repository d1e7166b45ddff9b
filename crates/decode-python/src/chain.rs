use std::sync::Mutex;

use decode_core::{TokenId, TokenMask};
use half::f16;
use half::slice::HalfFloatSliceExt;
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};
use token_data::Row;

use crate::arguments::{self, IdRange, optional};
use crate::arrays::{self, Array, Int64Array};
use crate::errors::value_error;
use crate::threads::lock;

#[doc = help!("Chain")]
#[pyclass(module = "decode_llm")]
pub(crate) struct Chain {
    chain: Mutex<token_data::Chain>,
    /// The width of the last row, once every id of the stages and the sequence has been checked against it.
    ids: IdRange,
    largest_token: Option<TokenId>,
    mask: TokenMask,
}

#[pymethods]
impl Chain {
    #[new]
    #[pyo3(signature = (stages = None, *, seed = None, greedy = false))]
    fn new(stages: Option<&Bound<'_, PyAny>>, seed: Option<i128>, greedy: bool) -> PyResult<Self> {
        let stages = arguments::stages("stages", stages)?;
        let built = if greedy { token_data::Chain::greedy(stages) } else { token_data::Chain::new(stages) };
        let mut chain = built.map_err(value_error)?;
        if let Some(seed) = optional("seed", seed)? {
            chain = chain.seed(seed);
        }
        Ok(Self::of(chain, None))
    }

    #[doc = help!("Chain.start")]
    fn start(&mut self, prompt: &Bound<'_, PyAny>) -> PyResult<()> {
        let prompt = arrays::tokens("prompt", prompt, IdRange::ANY)?;
        lock(&self.chain).start(&prompt);
        (self.ids, self.largest_token) = (IdRange::ANY, prompt.into_iter().max());
        Ok(())
    }

    #[doc = help!("Chain.reset")]
    fn reset(&mut self) {
        lock(&self.chain).reset();
        (self.ids, self.largest_token) = (IdRange::ANY, None);
    }

    #[doc = help!("Chain.sample")]
    #[pyo3(signature = (logits, mask = None))]
    fn sample(&mut self, logits: &Bound<'_, PyAny>, mask: Option<&Bound<'_, PyAny>>) -> PyResult<TokenId> {
        self.with_row(logits, mask, |chain, row| chain.sample(row))
    }

    #[doc = help!("Chain.commit")]
    fn commit(&mut self, token: i64) -> PyResult<()> {
        let token = self.ids.check("token", token)?;
        lock(&self.chain).commit(token);
        self.largest_token = self.largest_token.max(Some(token));
        Ok(())
    }

    #[doc = help!("Chain.distribution")]
    #[pyo3(signature = (logits, mask = None))]
    fn distribution<'py>(
        &mut self,
        logits: &Bound<'py, PyAny>,
        mask: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<(Int64Array<'py>, Bound<'py, PyArray1<f32>>)> {
        let mut listed = Vec::new();
        self.with_row(logits, mask, |chain, row| chain.distribution(row, &mut listed))?;
        listed.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let (tokens, chances): (Vec<_>, Vec<_>) = listed.into_iter().unzip();
        Ok((arrays::token_array(logits.py(), &tokens), PyArray1::from_vec(logits.py(), chances)))
    }

    fn __copy__(&self) -> Self {
        Self { chain: Mutex::new(lock(&self.chain).clone()), mask: TokenMask::default(), ..*self }
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let state = serde_json::to_string(&lock(&self.chain).state()).map_err(value_error)?;
        (py.get_type::<Self>().getattr("_unpickle")?, (state, self.largest_token)).into_pyobject(py)
    }

    #[classmethod]
    fn _unpickle(_class: &Bound<'_, PyType>, state: &str, largest_token: Option<TokenId>) -> PyResult<Self> {
        let state = serde_json::from_str(state).map_err(value_error)?;
        Ok(Self::of(token_data::Chain::from_state(state).map_err(value_error)?, largest_token))
    }
}

impl Chain {
    fn of(chain: token_data::Chain, largest_token: Option<TokenId>) -> Self {
        Self { chain: Mutex::new(chain), ids: IdRange::ANY, largest_token, mask: TokenMask::default() }
    }

    /// The chain, once it is known to suit rows of `width` logits.
    pub(crate) fn for_width(&mut self, width: usize) -> PyResult<&Mutex<token_data::Chain>> {
        if self.ids.end != width {
            let ids = IdRange { end: width };
            lock(&self.chain).check_vocab_size(width).map_err(value_error)?;
            ids.check_all("the chain's sequence", self.largest_token.as_slice())?;
            self.ids = ids;
        }
        Ok(&self.chain)
    }

    fn with_row<T>(
        &mut self,
        logits: &Bound<'_, PyAny>,
        mask: Option<&Bound<'_, PyAny>>,
        work: impl FnOnce(&mut token_data::Chain, Row<'_>) -> token_data::Result<T>,
    ) -> PyResult<T> {
        // Telling two dtypes apart is slow in numpy, so the usual one is tried first.
        let (halves, singles);
        let (row, width) = if let Some(array) = Array::<f32>::in_place(logits, 1) {
            singles = array;
            (Row::f32(singles.values()?), singles.shape()[0])
        } else if let Some(array) = Array::<f16>::in_place(logits, 1) {
            halves = array;
            (Row::f16(halves.values()?.reinterpret_cast()), halves.shape()[0])
        } else {
            singles = arrays::floats("logits", logits, 1)?;
            (Row::f32(singles.values()?), singles.shape()[0])
        };
        self.for_width(width)?;
        if let Some(mask) = mask {
            self.read_mask(mask, width)?;
        }
        work(&mut lock(&self.chain), row.masked(mask.map(|_| &self.mask))).map_err(value_error)
    }

    fn read_mask(&mut self, mask: &Bound<'_, PyAny>, width: usize) -> PyResult<()> {
        let words = match Array::<i32>::in_place(mask, 1) {
            Some(words) if words.shape() == [width.div_ceil(32)] => words,
            _ => Array::converted(&arrays::convert(mask.py())?.call_method1("mask_words", (mask, width))?)?,
        };
        let words: Vec<u32> = words.values()?.iter().map(|word| word.cast_unsigned()).collect();
        self.mask.reset(width);
        self.mask.copy_from_words(&words);
        Ok(())
    }
}
