use decode_core::{DraftLimits, Drafter as _, History, TokenId, Verified};
use ngram_cache::{NgramDrafter, RecyclingDrafter};
use pyo3::prelude::*;

use crate::arguments::{IdRange, draft_limits, draft_size};
use crate::arrays;
use crate::draft::Draft;
use crate::errors::value_error;
use crate::threads::over_tokens;

pub(crate) enum Kind {
    Ngram(Box<NgramDrafter>),
    Recycling(Box<RecyclingDrafter>),
}

impl Kind {
    fn drafter(&mut self) -> &mut dyn decode_core::Drafter {
        match self {
            Self::Ngram(drafter) => &mut **drafter,
            Self::Recycling(drafter) => &mut **drafter,
        }
    }
}

#[doc = help!("Drafter")]
#[pyclass(module = "decode_llm")]
pub(crate) struct Drafter {
    /// `None` once the request has finished.
    kind: Option<Kind>,
    tokens: Vec<TokenId>,
    prompt_len: usize,
    ids: IdRange,
}

#[pymethods]
impl Drafter {
    #[classattr]
    const TOKENS_PER_ROW: usize = RecyclingDrafter::TOKENS_PER_ROW;

    #[doc = help!("Drafter.draft")]
    #[pyo3(signature = (nodes, *, depth = None, branching = None, min_score = 0.0))]
    fn draft(&mut self, nodes: i64, depth: Option<i64>, branching: Option<i64>, min_score: f32) -> PyResult<Draft> {
        self.draft_within(draft_limits(draft_size(nodes, min_score)?, depth, branching)?).map(Draft)
    }

    #[doc = help!("Drafter.learn")]
    fn learn(
        &mut self,
        draft: &Draft,
        accepted: &Bound<'_, PyAny>,
        ids: &Bound<'_, PyAny>,
        logits: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (accepted, best) = (self.accepted_path(draft, accepted)?, arrays::top_lists(ids, logits, self.ids)?);
        let vocab_size = self.ids.end;
        self.recycler()?.learn(draft.tree(), &accepted, &best, vocab_size).map_err(value_error)
    }

    #[doc = help!("Drafter.observe")]
    fn observe(&mut self, draft: &Draft, accepted: &Bound<'_, PyAny>, rows: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, accepted, array) = (rows.py(), self.accepted_path(draft, accepted)?, arrays::floats("rows", rows, 2)?);
        if array.shape()[1] > self.ids.end {
            let (shape, vocab_size) = (array.shape(), self.ids.end);
            return Err(value_error(format!("rows has shape {shape:?}, and the cache's vocab_size is {vocab_size}")));
        }
        let (recycler, mut rows) = (self.recycler()?, array.rows()?);
        py.detach(|| recycler.observe(Verified::new(draft.tree(), &accepted, &mut rows))).map_err(value_error)
    }

    #[doc = help!("Drafter.extend")]
    fn extend(&mut self, tokens: &Bound<'_, PyAny>) -> PyResult<()> {
        self.kind.as_ref().ok_or_else(finished)?;
        self.tokens.extend(arrays::tokens("tokens", tokens, self.ids)?);
        Ok(())
    }

    #[doc = help!("Drafter.finish")]
    fn finish(&mut self, py: Python<'_>) -> PyResult<()> {
        let mut kind = self.kind.take().ok_or_else(finished)?;
        let (tokens, prompt_len) = (std::mem::take(&mut self.tokens), self.prompt_len);
        over_tokens(py, tokens.len(), move || kind.drafter().finish(History::new(&tokens, prompt_len)))?
            .map_err(value_error)
    }
}

impl Drafter {
    pub(crate) fn start(py: Python<'_>, mut kind: Kind, prompt: Vec<TokenId>, ids: IdRange) -> PyResult<Self> {
        over_tokens(py, prompt.len(), move || {
            kind.drafter().start(&prompt).map_err(value_error)?;
            Ok(Self { kind: Some(kind), prompt_len: prompt.len(), tokens: prompt, ids })
        })?
    }

    pub(crate) fn draft_within(&mut self, limits: DraftLimits) -> PyResult<decode_core::Draft> {
        let drafter = self.kind.as_mut().ok_or_else(finished)?.drafter();
        if self.tokens.is_empty() {
            return Err(value_error("the request is empty; a draft grows from its last token"));
        }
        let mut draft = decode_core::Draft::default();
        drafter.draft(History::new(&self.tokens, self.prompt_len), limits, &mut draft).map_err(value_error)?;
        Ok(draft)
    }

    fn recycler(&mut self) -> PyResult<&mut RecyclingDrafter> {
        match self.kind.as_mut().ok_or_else(finished)? {
            Kind::Recycling(recycler) => Ok(recycler),
            Kind::Ngram(_) => Err(value_error("an n-gram drafter learns no predictions; use DraftCache.recycler")),
        }
    }

    fn accepted_path(&self, draft: &Draft, accepted: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
        let (tree, mut path) = (draft.tree(), Vec::new());
        self.ids.check_all("draft", tree.tokens())?;
        for node in arrays::integers("accepted", accepted)? {
            let parent = path.last().copied().unwrap_or(0);
            let child = tree.children(parent).find(|&child| child as i64 == node);
            let stray = || value_error(format!("accepted has node {node}, which is not a child of node {parent}"));
            path.push(child.ok_or_else(stray)?);
        }
        Ok(path)
    }
}

fn finished() -> PyErr {
    value_error("the request has finished; ask the cache for a new drafter")
}
