use std::sync::Mutex;

use decode_beam::{Beam, BeamOptions, ClosedSet, EarlyStopping, TopLogits};
use decode_core::{Stopper, Strategy, TokenId};
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use token_data::{Processors, Warpers};

use crate::arguments::{IdRange, optional, stages, unsigned};
use crate::arrays::{self, Int64Array};
use crate::beam_result::BeamResult;
use crate::closed_set;
use crate::errors::{from_core, value_error};
use crate::threads::lock;

type ParentsAndTokens<'py> = (Int64Array<'py>, Int64Array<'py>);

#[doc = help!("BeamSearch")]
#[pyclass(module = "decode_llm")]
pub(crate) struct BeamSearch {
    search: Mutex<decode_beam::BeamSearch>,
    ids: IdRange,
    required_tokens: Vec<TokenId>,
    end_tokens: Vec<TokenId>,
    allowed: Option<ClosedSet>,
}

#[pymethods]
impl BeamSearch {
    #[new]
    #[pyo3(signature = (
        width, *, vocab_size, max_new_tokens, prompt = None, end_tokens = None, results = 1, length_penalty = 1.0,
        early_stopping = None, groups = 1, diversity_penalty = 0.0, temperature = 1.0, seed = None, require = None,
        allowed = None, processors = None, warpers = None, stop = None,
    ))]
    #[allow(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn new(
        py: Python<'_>,
        width: i64,
        vocab_size: i64,
        max_new_tokens: i64,
        prompt: Option<&Bound<'_, PyAny>>,
        end_tokens: Option<&Bound<'_, PyAny>>,
        results: i64,
        length_penalty: f32,
        early_stopping: Option<&Bound<'_, PyAny>>,
        groups: i64,
        diversity_penalty: f32,
        temperature: f32,
        seed: Option<i128>,
        require: Option<Vec<Bound<'_, PyAny>>>,
        allowed: Option<&Bound<'_, PyAny>>,
        processors: Option<&Bound<'_, PyAny>>,
        warpers: Option<&Bound<'_, PyAny>>,
        stop: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let ids = IdRange::of_vocabulary(vocab_size)?;
        let read = |name, value: Option<_>| value.map_or(Ok(Vec::new()), |value| arrays::tokens(name, value, ids));
        let (prompt, end_tokens) = (read("prompt", prompt)?, read("end_tokens", end_tokens)?);

        let mut options = BeamOptions::new(unsigned("width", width)?)
            .results(unsigned("results", results)?)
            .length_penalty(length_penalty)
            .early_stopping(early_stopping.map_or(Ok(EarlyStopping::default()), read_early_stopping)?)
            .groups(unsigned("groups", groups)?)
            .diversity_penalty(diversity_penalty)
            .temperature(temperature);
        if let Some(seed) = optional("seed", seed)? {
            options = options.sample(seed);
        }
        let mut required_tokens = Vec::new();
        for phrase in require.unwrap_or_default() {
            let alternatives = arrays::token_lists("a phrase of require", &phrase, ids)?;
            required_tokens.extend(alternatives.iter().flatten().chain(&end_tokens));
            options = options.require_any(alternatives);
        }
        required_tokens.sort_unstable();
        required_tokens.dedup();

        let stopper = Stopper::new(unsigned("max_new_tokens", max_new_tokens)?).end_tokens(end_tokens.clone());
        let end_token_count = stopper.end_token_ids().len();
        let mut search = decode_beam::BeamSearch::new(options, stopper).map_err(value_error)?;
        let allowed = allowed.map(|allowed| closed_set::read("allowed", allowed, ids)).transpose()?;
        if let Some(set) = &allowed {
            search = search.constraint(set.clone());
        }
        search = with_stages(search, processors, warpers, ids, end_token_count)?;
        if let Some(stop) = stop {
            search = with_stop(search, stop)?;
        }
        search.begin(&prompt, ids.end).map_err(|error| from_core(py, error.into()))?;
        Ok(Self { search: Mutex::new(search), ids, required_tokens, end_tokens, allowed })
    }

    #[doc = help!("BeamSearch.step")]
    fn step<'py>(&mut self, rows: &Bound<'py, PyAny>) -> PyResult<ParentsAndTokens<'py>> {
        let (py, array) = (rows.py(), arrays::floats("rows", rows, 2)?);
        if array.shape()[1] != self.ids.end {
            let (shape, vocab_size) = (array.shape(), self.ids.end);
            return Err(value_error(format!("rows has shape {shape:?}; each row must have {vocab_size} logits")));
        }
        let mut rows = array.rows()?;
        next_beams(py, py.detach(|| lock(&self.search).step(&mut rows).map(<[Beam]>::to_vec)))
    }

    #[doc = help!("BeamSearch.step_top")]
    #[pyo3(signature = (ids, logits, log_sum_exp = None))]
    fn step_top<'py>(
        &mut self,
        ids: &Bound<'py, PyAny>,
        logits: &Bound<'py, PyAny>,
        log_sum_exp: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<ParentsAndTokens<'py>> {
        let mut lists = arrays::top_lists(ids, logits, self.ids)?;
        // A required token is often among a row's best too.
        for list in &mut lists {
            list.sort_by_key(|&(token, _)| token);
            list.dedup_by_key(|&mut (token, _)| token);
        }
        let sums = match log_sum_exp {
            Some(sums) => arrays::floats("log_sum_exp", sums, 1)?.values()?.to_vec(),
            None => vec![0.0; lists.len()],
        };
        if sums.len() != lists.len() {
            return Err(value_error(format!("log_sum_exp has shape [{}] for {} rows", sums.len(), lists.len())));
        }
        let rows: Vec<_> = lists.iter().zip(sums).map(|(list, sum)| TopLogits::new(list, sum)).collect();
        let beams = lock(&self.search).step_top(&rows).map(<[Beam]>::to_vec);
        next_beams(ids.py(), beams)
    }

    #[doc = help!("BeamSearch.cancel")]
    fn cancel(&mut self) {
        lock(&self.search).cancel();
    }

    #[doc = help!("BeamSearch.results")]
    fn results(&self) -> Vec<BeamResult> {
        let sequences = lock(&self.search).results().into_iter();
        sequences.map(|sequence| BeamResult::new(sequence, self.allowed.as_ref(), &self.end_tokens)).collect()
    }

    // Required tokens compete in pools of their own, so they must not push others off a row's list.
    #[doc = help!("BeamSearch.top_count")]
    #[getter]
    fn top_count(&self) -> usize {
        (lock(&self.search).top_count() + self.required_tokens.len()).min(self.ids.end)
    }

    #[doc = help!("BeamSearch.required_tokens")]
    #[getter]
    fn required_tokens<'py>(&self, py: Python<'py>) -> Int64Array<'py> {
        arrays::token_array(py, &self.required_tokens)
    }

    #[doc = help!("BeamSearch.allowed_tokens")]
    #[getter]
    fn allowed_tokens<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyArray2<i64>>>> {
        let search = lock(&self.search);
        let masks = (0..).map_while(|beam| search.mask(beam));
        let lists: Vec<Vec<i64>> = masks.map(|mask| mask.iter().map(i64::from).collect()).collect();
        let Some(width) = lists.iter().map(Vec::len).max() else { return Ok(None) };
        let filled = lists.iter().flat_map(|list| (0..width).map(|place| list[place.min(list.len() - 1)]));
        PyArray1::from_iter(py, filled).reshape([lists.len(), width]).map(Some)
    }

    #[doc = help!("BeamSearch.max_beams")]
    #[getter]
    fn max_beams(&self) -> usize {
        lock(&self.search).max_beams()
    }

    #[doc = help!("BeamSearch.is_finished")]
    #[getter]
    fn is_finished(&self) -> bool {
        lock(&self.search).is_finished()
    }
}

fn read_early_stopping(value: &Bound<'_, PyAny>) -> PyResult<EarlyStopping> {
    match value.extract::<bool>() {
        Ok(true) => Ok(EarlyStopping::WhenFull),
        Ok(false) => Ok(EarlyStopping::Heuristic),
        Err(_) if value.eq("never")? => Ok(EarlyStopping::Exact),
        Err(_) => Err(value_error(format!("early_stopping is {value:?}; it must be True, False or 'never'"))),
    }
}

fn with_stages(
    mut search: decode_beam::BeamSearch,
    processors: Option<&Bound<'_, PyAny>>,
    warpers: Option<&Bound<'_, PyAny>>,
    ids: IdRange,
    end_token_count: usize,
) -> PyResult<decode_beam::BeamSearch> {
    let (processors, warpers) = (stages("processors", processors)?, stages("warpers", warpers)?);
    processors.iter().chain(&warpers).try_for_each(|stage| stage.check_vocab_size(ids.end)).map_err(value_error)?;
    if !processors.is_empty() {
        search = search.processor(Processors::new(processors).map_err(value_error)?);
    }
    if !warpers.is_empty() {
        search = search.warper(Warpers::for_beams(warpers, end_token_count).map_err(value_error)?);
    }
    Ok(search)
}

fn with_stop(search: decode_beam::BeamSearch, stop: Bound<'_, PyAny>) -> PyResult<decode_beam::BeamSearch> {
    if !stop.is_callable() {
        return Err(PyTypeError::new_err(format!("stop is {stop:?}; it must be a function of the generated tokens")));
    }
    let stop = stop.unbind();
    Ok(search.ends_when(move |tokens: &[TokenId]| {
        Python::attach(|py| stop.call1(py, (tokens,))?.is_truthy(py)).map_err(decode_core::Error::other)
    }))
}

fn next_beams(py: Python<'_>, beams: decode_beam::Result<Vec<Beam>>) -> PyResult<ParentsAndTokens<'_>> {
    let beams = beams.map_err(|error| from_core(py, error.into()))?;
    let parents = PyArray1::from_iter(py, beams.iter().map(|beam| beam.parent as i64));
    Ok((parents, PyArray1::from_iter(py, beams.iter().map(|beam| i64::from(beam.token)))))
}
