use std::time::Duration;

use pyo3::prelude::*;

use crate::arguments::{IdRange, draft_limits, optional};
use crate::arrays;
use crate::draft::Draft;
use crate::drafter::Drafter;
use crate::errors::value_error;

#[doc = help!("DraftSizer")]
#[pyclass(module = "decode_llm")]
pub(crate) struct DraftSizer {
    sizer: spec_sampler::DraftSizer,
    unobserved: Option<Proposal>,
}

struct Proposal {
    /// All that the drafter offered, if it was asked for any guesses.
    offer: Option<decode_core::Draft>,
    evaluated_nodes: usize,
}

#[pymethods]
impl DraftSizer {
    #[new]
    #[pyo3(signature = (*, max_size = None))]
    fn new(max_size: Option<i64>) -> PyResult<Self> {
        let max_size = optional("max_size", max_size)?.unwrap_or(spec_sampler::MAX_DRAFT_SIZE);
        let sizer = spec_sampler::DraftSizer::adaptive().max_size(max_size).map_err(value_error)?;
        Ok(Self { sizer, unobserved: None })
    }

    #[doc = help!("DraftSizer.draft")]
    #[pyo3(signature = (drafter, *, depth = None, branching = None))]
    fn draft(&mut self, drafter: &mut Drafter, depth: Option<i64>, branching: Option<i64>) -> PyResult<Draft> {
        let limits = draft_limits(self.sizer.limits(1), depth, branching)?;
        let (offer, mut draft) = (drafter.draft_within(limits)?, decode_core::Draft::default());
        self.sizer.trim(&offer, limits, 1, &mut draft).map_err(value_error)?;
        let offer = (limits.nodes > 0).then_some(offer);
        self.unobserved = Some(Proposal { offer, evaluated_nodes: draft.tree().len() });
        Ok(Draft(draft))
    }

    #[doc = help!("DraftSizer.observe")]
    #[pyo3(signature = (seconds, tokens, draft_seconds = 0.0))]
    fn observe(&mut self, seconds: f64, tokens: &Bound<'_, PyAny>, draft_seconds: f64) -> PyResult<()> {
        let (model_time, draft_time) = (duration("seconds", seconds)?, duration("draft_seconds", draft_seconds)?);
        let tokens = arrays::tokens("tokens", tokens, IdRange::ANY)?;
        let proposal = self.unobserved.take().ok_or_else(|| value_error("there is no draft to observe; call draft"))?;
        self.sizer.observe_call(proposal.evaluated_nodes, model_time);
        if let Some(offer) = proposal.offer {
            self.sizer.observe_draft(&offer, draft_time, &tokens);
        }
        Ok(())
    }

    fn __copy__(&self) -> Self {
        Self { sizer: self.sizer.clone(), unobserved: None }
    }
}

fn duration(name: &str, seconds: f64) -> PyResult<Duration> {
    let invalid = |_| value_error(format!("{name} is {seconds}; it must be finite and at least 0"));
    Duration::try_from_secs_f64(seconds).map_err(invalid)
}
