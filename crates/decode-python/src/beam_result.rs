use decode_beam::ClosedSet;
use decode_core::{Sequence, TokenId};
use pyo3::prelude::*;

#[doc = help!("BeamResult")]
#[pyclass(module = "decode_llm", frozen, get_all)]
#[derive(Debug)]
pub(crate) struct BeamResult {
    #[doc = help!("BeamResult.tokens")]
    tokens: Vec<TokenId>,
    #[doc = help!("BeamResult.logprobs")]
    logprobs: Vec<f32>,
    #[doc = help!("BeamResult.score")]
    score: f32,
    #[doc = help!("BeamResult.finish_reason")]
    finish_reason: &'static str,
    #[doc = help!("BeamResult.constraint_unmet")]
    constraint_unmet: bool,
    #[doc = help!("BeamResult.item_index")]
    item_index: Option<usize>,
}

#[pymethods]
impl BeamResult {
    fn __repr__(&self) -> String {
        format!("{self:?}")
    }
}

impl BeamResult {
    pub(crate) fn new(sequence: Sequence, allowed: Option<&ClosedSet>, end_tokens: &[TokenId]) -> Self {
        let finish_reason = decode_engine::Answer::finish_reason(&sequence);
        let Sequence { tokens, logprobs, score, constraint_unmet, .. } = sequence;
        // An item may be listed with its end token or without it.
        let before_end = tokens.split_last().filter(|(last, _)| end_tokens.contains(last)).map(|(_, rest)| rest);
        let item_index = allowed.and_then(|set| set.index_of(&tokens).or_else(|| set.index_of(before_end?)));
        Self { tokens, logprobs, score, finish_reason, constraint_unmet, item_index }
    }
}
