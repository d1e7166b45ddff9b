use decode_core::{Sequence, TokenId};
use decode_engine::Answer;
use pyo3::prelude::*;

use crate::errors::value_error;

#[doc = help!("Event")]
#[pyclass(module = "decode_llm", frozen)]
pub(crate) struct Event {
    #[doc = help!("Event.deltas")]
    #[pyo3(get)]
    deltas: Vec<Delta>,
    #[doc = help!("Event.answer")]
    #[pyo3(get)]
    answer: Option<Py<PyAny>>,
}

#[pymethods]
impl Event {
    #[doc = help!("Delta.text")]
    #[getter]
    fn text(&self) -> &str {
        self.first().map_or("", |delta| &delta.text)
    }

    #[doc = help!("Delta.tokens")]
    #[getter]
    fn tokens(&self) -> &[TokenId] {
        self.first().map_or(&[], |delta| &delta.tokens)
    }

    #[doc = help!("Delta.logprobs")]
    #[getter]
    fn logprobs(&self) -> &[f32] {
        self.first().map_or(&[], |delta| &delta.logprobs)
    }

    #[doc = help!("Delta.top_logprobs")]
    #[getter]
    fn top_logprobs(&self) -> &[Vec<(TokenId, f32)>] {
        self.first().map_or(&[], |delta| &delta.top_logprobs)
    }

    fn __repr__(&self) -> String {
        format!("Event {{ text: {:?}, tokens: {:?}, .. }}", self.text(), self.tokens())
    }
}

impl Event {
    pub(super) fn new(py: Python<'_>, event: &decode_engine::Event) -> PyResult<Self> {
        let answer = event.answer().map(|answer| to_dict(py, answer)).transpose()?;
        Ok(Self { deltas: event.deltas().iter().map(Delta::from).collect(), answer })
    }

    fn first(&self) -> Option<&Delta> {
        self.deltas.first().filter(|delta| delta.index == 0)
    }
}

fn to_dict(py: Python<'_>, answer: &Answer) -> PyResult<Py<PyAny>> {
    let json = py.detach(|| serde_json::to_string(answer)).map_err(value_error)?;
    Ok(py.import("json")?.call_method1("loads", (json,))?.unbind())
}

#[doc = help!("Delta")]
#[pyclass(module = "decode_llm", frozen, get_all)]
#[derive(Clone, Debug)]
pub(crate) struct Delta {
    #[doc = help!("Delta.index")]
    index: usize,
    #[doc = help!("Delta.text")]
    text: String,
    #[doc = help!("Delta.tokens")]
    tokens: Vec<TokenId>,
    #[doc = help!("Delta.logprobs")]
    logprobs: Vec<f32>,
    #[doc = help!("Delta.top_logprobs")]
    top_logprobs: Vec<Vec<(TokenId, f32)>>,
    #[doc = help!("Delta.finish_reason")]
    finish_reason: Option<&'static str>,
}

#[pymethods]
impl Delta {
    fn __repr__(&self) -> String {
        format!("{self:?}")
    }
}

impl From<&decode_engine::Delta> for Delta {
    fn from(delta: &decode_engine::Delta) -> Self {
        let decode_engine::Delta { index, text, tokens, logprobs, top_logprobs, finish_reason, .. } = delta.clone();
        let mut ended = Sequence::default();
        ended.finish_reason = finish_reason;
        let finish_reason = finish_reason.map(|_| Answer::finish_reason(&ended));
        Self { index, text, tokens, logprobs, top_logprobs, finish_reason }
    }
}
