use decode_core::{Greedy, TokenId};
use pyo3::prelude::*;
use spec_sampler::{Target, Verifier};

use crate::arguments::IdRange;
use crate::arrays;
use crate::chain::Chain;
use crate::draft::Draft;
use crate::errors::from_core;
use crate::threads::lock;

#[doc = help!("Verdict")]
#[pyclass(module = "decode_llm", frozen, get_all)]
#[derive(Debug)]
pub(crate) struct Verdict {
    #[doc = help!("Verdict.tokens")]
    tokens: Vec<TokenId>,
    #[doc = help!("Verdict.accepted")]
    accepted: Vec<usize>,
}

#[pymethods]
impl Verdict {
    fn __repr__(&self) -> String {
        format!("{self:?}")
    }
}

impl Verdict {
    fn of(py: Python<'_>, verdict: decode_core::Result<&spec_sampler::Verdict>) -> PyResult<Self> {
        let verdict = verdict.map_err(|error| from_core(py, error))?;
        Ok(Self { tokens: verdict.tokens().to_vec(), accepted: verdict.accepted().to_vec() })
    }
}

#[doc = help!("verify")]
#[pyfunction]
#[pyo3(signature = (draft, rows, chain = None))]
pub(crate) fn verify(draft: &Draft, rows: &Bound<'_, PyAny>, chain: Option<&mut Chain>) -> PyResult<Verdict> {
    let (py, array) = (rows.py(), arrays::floats("rows", rows, 2)?);
    draft.check_rows("rows", array.shape())?;
    let (mut rows, width) = (array.rows()?, array.shape()[1]);
    IdRange { end: width }.check_all("draft", draft.tree().tokens())?;
    let mut verifier = Verifier::new();
    let verdict = match chain {
        Some(chain) => verifier.tree(draft.tree(), &mut rows, Target::sampler(&mut *lock(chain.for_width(width)?))),
        None => verifier.tree(draft.tree(), &mut rows, Target::sampler(&mut Greedy)),
    };
    Verdict::of(py, verdict)
}

#[doc = help!("verify_picks")]
#[pyfunction]
pub(crate) fn verify_picks(draft: &Draft, picks: &Bound<'_, PyAny>) -> PyResult<Verdict> {
    let mut verifier = Verifier::new();
    let verdict = if picks.is_callable() {
        let ask = |node| IdRange::ANY.check("picks", picks.call1((node,))?.extract::<i64>()?);
        verifier.tree_with(draft.tree(), |node| ask(node).map_err(decode_core::Error::other))
    } else {
        let picks = arrays::tokens("picks", picks, IdRange::ANY)?;
        draft.check_rows("picks", &[picks.len()])?;
        verifier.tree_with(draft.tree(), |node| Ok(picks[node]))
    };
    Verdict::of(picks.py(), verdict)
}
