//! How many guesses a step should evaluate.
//!
//! The constants here and in the submodules are checked by the tests `sizing` and `world`, which run the sizer on
//! made-up machines and compare it with the best fixed size. `cargo xtask bench large-q4_k_m` measures them on a real one.

mod calibration;
mod cost;
mod state;

use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use calibration::{Calibration, claim};
use decode_core::{Draft, DraftLimits, Result, Step, TokenId};
pub(crate) use state::guess_cost;
use state::{Bounds, State};

use crate::error::{check_cost, check_size};
use crate::{Error, MAX_DRAFT_SIZE, lock};

/// Small enough for a machine whose cost is flat to take over 100 guesses, yet noise cannot make a guess look free.
const DEFAULT_LEAST_NODE_COST: f64 = 0.0005;

/// Decides how many of a drafter's guesses to evaluate.
///
/// The adaptive form takes the n best that maximise (1 + their chances) / (the time of a step with n guesses). It
/// learns both from what you tell it, and reads no clock. It asks the drafter for more while it takes all that it is
/// offered, so it settles at a few guesses on a CPU and at a hundred where rows are nearly free. Clones share what they
/// learn, so make one per model and drafter, and give each request a clone.
///
/// A step is [`limits`](Self::limits), your drafter, [`trim`](Self::trim), your model, and then
/// [`observe_call`](Self::observe_call) and [`observe_draft`](Self::observe_draft).
#[derive(Clone, Debug)]
pub struct DraftSizer {
    fixed: Option<usize>,
    bounds: Bounds,
    state: Arc<Mutex<State>>,
}

impl Default for DraftSizer {
    fn default() -> Self {
        Self::adaptive()
    }
}

impl DraftSizer {
    /// Spends nodes only where they pay. This is the default.
    pub fn adaptive() -> Self {
        let bounds = Bounds { max_size: MAX_DRAFT_SIZE, least_node_cost: DEFAULT_LEAST_NODE_COST };
        Self { fixed: None, bounds, state: Arc::new(Mutex::new(State::new())) }
    }

    /// Always takes the drafter's `size` best guesses, or all if it has fewer.
    pub fn fixed(size: usize) -> Result<Self, Error> {
        Ok(Self { fixed: Some(check_size(size)?), ..Self::adaptive() })
    }

    /// Never takes more than `size` guesses. The default is [`MAX_DRAFT_SIZE`].
    pub fn max_size(mut self, size: usize) -> Result<Self, Error> {
        self.bounds.max_size = check_size(size)?;
        self.fixed = self.fixed.map(|fixed| fixed.min(size));
        Ok(self)
    }

    /// Has an adaptive sizer charge each guess at least this share of a plain step, whatever the timings say. The
    /// default is 0.0005. Raise it where rows cost something that their time does not show, such as energy.
    pub fn least_node_cost(mut self, share: f64) -> Result<Self, Error> {
        self.bounds.least_node_cost = check_cost("least node", share)?;
        Ok(self)
    }

    /// What to ask the drafter for, when each call to the model serves this many `requests`.
    pub fn limits(&self, requests: usize) -> DraftLimits {
        match self.fixed {
            Some(size) => DraftLimits::new(size),
            None => lock(&self.state).limits(self.bounds, requests.max(1)),
        }
    }

    /// Makes `out` the part of `draft` that is worth evaluating and within `limits`, best nodes first.
    pub fn trim(&self, draft: &Draft, limits: DraftLimits, requests: usize, out: &mut Draft) -> Result<()> {
        self.trim_below(draft, 0, limits, requests, out)
    }

    /// Learns that a call with this many `nodes`, of all its requests together, took `time`. Report each call once,
    /// and leave out those with prompts.
    pub fn observe_call(&self, nodes: usize, time: Duration) {
        lock(&self.state).costs.observe(nodes, time.as_secs_f64());
    }

    /// Learns from the untrimmed `draft`, the `time` that drafting took, and the `tokens` that the step then made.
    pub fn observe_draft(&self, draft: &Draft, time: Duration, tokens: &[TokenId]) {
        self.observe_guesses(draft, 0, time, tokens);
    }

    /// Like `trim`, for a draft whose first `trunk` guesses are a chain that is sure to be accepted.
    pub(crate) fn trim_below(
        &self,
        draft: &Draft,
        trunk: usize,
        limits: DraftLimits,
        requests: usize,
        out: &mut Draft,
    ) -> Result<()> {
        let (mut state, limits) = (lock(&self.state), limits.min_score(0.0));
        let size = match self.fixed {
            Some(size) => {
                state.selection.rank_by_score(draft, limits);
                size
            }
            None => {
                state.rank(draft, trunk, limits);
                state.choose_size(self.bounds, requests.max(1))
            }
        };
        state.selection.copy(draft, size, out)
    }

    /// Like `observe_draft`, for such a draft.
    pub(crate) fn observe_guesses(&self, draft: &Draft, trunk: usize, time: Duration, tokens: &[TokenId]) {
        lock(&self.state).observe_guesses(draft, trunk, time, tokens);
    }

    /// Like `observe_call`, for any of the requests that shared the call. Only the first counts, or else one slow call
    /// would confirm itself. A prompt's nodes cost less than guesses, so a call with any says nothing of drafts.
    pub(crate) fn observe_step(&self, step: &Step<'_>) {
        let mut state = lock(&self.state);
        if step.prompt_nodes == 0 && state.last_call != Some(step.call) {
            state.last_call = Some(step.call);
            state.costs.observe(step.model_nodes, step.model_time.as_secs_f64());
        }
    }
}
