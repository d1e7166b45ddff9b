use decode_core::{Sequence, TokenId};
use decode_engine::{Answer, Part};
use pyo3::prelude::*;

#[doc = help!("Delta")]
#[pyclass(module = "decode_llm", frozen, get_all)]
#[derive(Clone, Debug, Default)]
pub(crate) struct Delta {
    #[doc = help!("Delta.index")]
    pub(super) index: usize,
    #[doc = help!("Delta.text")]
    pub(super) text: String,
    #[doc = help!("Delta.content")]
    pub(super) content: String,
    #[doc = help!("Delta.reasoning_content")]
    pub(super) reasoning_content: String,
    #[doc = help!("Delta.tool_calls")]
    pub(super) tool_calls: Vec<CallDelta>,
    #[doc = help!("Delta.tokens")]
    pub(super) tokens: Vec<TokenId>,
    #[doc = help!("Delta.logprobs")]
    pub(super) logprobs: Vec<f32>,
    #[doc = help!("Delta.top_logprobs")]
    pub(super) top_logprobs: Vec<Vec<(TokenId, f32)>>,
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
        let decode_engine::Delta { index, text, parts, tokens, logprobs, top_logprobs, .. } = delta.clone();
        let mut ended = Sequence::default();
        ended.finish_reason = delta.finish_reason;
        let finish_reason = delta.finish_reason.map(|_| Answer::finish_reason(&ended));
        let mut new = Self { index, text, tokens, logprobs, top_logprobs, finish_reason, ..Self::default() };
        parts.into_iter().for_each(|part| new.add(part));
        new
    }
}

impl Delta {
    fn add(&mut self, part: Part) {
        let blank = CallDelta::default();
        match part {
            Part::Content(text) => self.content += &text,
            Part::Reasoning(text) => self.reasoning_content += &text,
            Part::Call { index, id, name } => {
                self.tool_calls.push(CallDelta { index, id: Some(id), name: Some(name), ..blank });
            }
            Part::Arguments { index, text } => self.tool_calls.push(CallDelta { index, arguments: text, ..blank }),
            Part::Abandoned { index } => self.tool_calls.push(CallDelta { index, is_abandoned: true, ..blank }),
            _ => {}
        }
    }
}

#[doc = help!("CallDelta")]
#[pyclass(module = "decode_llm", frozen, get_all)]
#[derive(Clone, Debug, Default)]
pub(crate) struct CallDelta {
    #[doc = help!("CallDelta.index")]
    index: usize,
    #[doc = help!("CallDelta.id")]
    id: Option<String>,
    #[doc = help!("CallDelta.name")]
    name: Option<String>,
    #[doc = help!("CallDelta.arguments")]
    arguments: String,
    #[doc = help!("CallDelta.is_abandoned")]
    is_abandoned: bool,
}

#[pymethods]
impl CallDelta {
    fn __repr__(&self) -> String {
        format!("{self:?}")
    }
}
