use decode_core::TokenId;
use decode_engine::Answer;
use pyo3::prelude::*;

use super::delta::{CallDelta, Delta};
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

    #[doc = help!("Delta.content")]
    #[getter]
    fn content(&self) -> &str {
        self.first().map_or("", |delta| &delta.content)
    }

    #[doc = help!("Delta.reasoning_content")]
    #[getter]
    fn reasoning_content(&self) -> &str {
        self.first().map_or("", |delta| &delta.reasoning_content)
    }

    #[doc = help!("Delta.tool_calls")]
    #[getter]
    fn tool_calls(&self) -> Vec<CallDelta> {
        self.first().map_or(Vec::new(), |delta| delta.tool_calls.clone())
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
