mod calibration;
mod cost;

use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use calibration::Calibration;
use cost::CostCurve;
use decode_core::{Draft, DraftLimits, Result, TokenId};

use crate::error::check_size;
use crate::select::Selection;
use crate::{Error, lock};

/// The most guesses in an adaptive draft.
const ADAPTIVE_NODES: usize = 31;
/// After this many drafts in a row, one that promises little is left out, to time a plain step again. Some models
/// have a much faster path for a single token, which no timing of a draft would hint at.
const PLAIN_EVERY: usize = 24;
/// The weight of the newest step in the running averages.
const RECENT: f64 = 0.05;

/// Decides how many of a drafter's guesses to evaluate.
///
/// The adaptive form takes the n best that maximise (1 + their chances) / (the time of a step with n guesses). It
/// learns both from what you tell it, and reads no clock. Clones share what they learn, so make one per model and
/// drafter, and give each request a clone.
///
/// A step is [`limits`](Self::limits), your drafter, [`trim`](Self::trim), your model, and then
/// [`observe_call`](Self::observe_call) and [`observe_draft`](Self::observe_draft).
#[derive(Clone, Debug)]
pub struct DraftSizer {
    fixed: Option<usize>,
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    costs: CostCurve,
    calibration: Calibration,
    selection: Selection,
    drafts_in_a_row: usize,
    /// Running averages for one request's step.
    tokens: f64,
    draft_seconds: f64,
    nodes: f64,
}

impl Default for DraftSizer {
    fn default() -> Self {
        Self::adaptive()
    }
}

impl DraftSizer {
    /// Spends nodes only where they pay. This is the default.
    pub fn adaptive() -> Self {
        let state = State {
            costs: CostCurve::new(),
            calibration: Calibration::default(),
            selection: Selection::default(),
            drafts_in_a_row: PLAIN_EVERY,
            tokens: 1.0,
            draft_seconds: 0.0,
            nodes: 1.0,
        };
        Self { fixed: None, state: Arc::new(Mutex::new(state)) }
    }

    /// Always takes the drafter's `size` best guesses, or all if it has fewer.
    pub fn fixed(size: usize) -> Result<Self, Error> {
        Ok(Self { fixed: Some(check_size(size)?), ..Self::adaptive() })
    }

    /// What to ask the drafter for, when each call to the model serves this many `requests`.
    pub fn limits(&self, requests: usize) -> DraftLimits {
        if let Some(size) = self.fixed {
            return DraftLimits::new(size);
        }
        let (state, requests) = (lock(&self.state), requests.max(1));
        let seconds = |nodes: f64| state.costs.seconds((nodes * requests as f64).round() as usize) / requests as f64;
        let token_worth = (seconds(state.nodes) + state.draft_seconds) / state.tokens;
        // Half of what an early guess must promise: its score may be too modest, and only trying shows that.
        let min_score = (seconds(5.0) - seconds(1.0)) / 4.0 / token_worth / 2.0;
        let limits = DraftLimits::new(ADAPTIVE_NODES).min_score(min_score.clamp(0.02, 0.2) as f32);
        match Duration::try_from_secs_f64(token_worth) {
            Ok(worth) if state.costs.is_timed() => limits.token_worth(worth),
            _ => limits,
        }
    }

    /// Makes `out` the part of `draft` that is worth evaluating and within `limits`, best nodes first.
    pub fn trim(&self, draft: &Draft, limits: DraftLimits, requests: usize, out: &mut Draft) -> Result<()> {
        self.choose(draft, limits, requests, out, |calibration, node| {
            calibration.chance(calibration::claim(draft, node))
        })
    }

    /// Like `trim`, for a draft that is sure to be accepted.
    pub(crate) fn trim_certain(
        &self,
        draft: &Draft,
        limits: DraftLimits,
        requests: usize,
        out: &mut Draft,
    ) -> Result<()> {
        self.choose(draft, limits, requests, out, |_, _| 1.0)
    }

    /// Learns that a call with this many `nodes`, of all its requests together, took `time`. Leave out prompts.
    pub fn observe_call(&self, nodes: usize, time: Duration) {
        lock(&self.state).costs.observe(nodes, time.as_secs_f64());
    }

    /// Learns from the untrimmed `draft`, the `time` that drafting took, and the `tokens` that the step then made.
    pub fn observe_draft(&self, draft: &Draft, time: Duration, tokens: &[TokenId]) {
        let mut state = lock(&self.state);
        state.calibration.observe(draft, |node| calibration::claim(draft, node), tokens);
        state.tokens += RECENT * (tokens.len().max(1) as f64 - state.tokens);
        // A draft model's first draft includes the whole prompt, which says nothing of the next.
        let seconds = time.as_secs_f64().min(2.0 * state.costs.seconds(1));
        state.draft_seconds += RECENT * (seconds - state.draft_seconds);
    }

    fn choose(
        &self,
        draft: &Draft,
        limits: DraftLimits,
        requests: usize,
        out: &mut Draft,
        chance: impl Fn(&Calibration, usize) -> f32,
    ) -> Result<()> {
        let State { costs, calibration, selection, drafts_in_a_row, draft_seconds, nodes, .. } =
            &mut *lock(&self.state);
        if let Some(size) = self.fixed {
            selection.rank_by_score(draft, limits.min_score(0.0));
            return selection.copy(draft, size, out);
        }
        selection.rank(draft, limits.min_score(0.0), |node, parent| parent * chance(calibration, node));
        // The other requests are taken to choose as this one does.
        let requests = requests.max(1);
        let drafting = if costs.is_timed() { *draft_seconds * requests as f64 } else { 0.0 };
        let plain = costs.hopeful_seconds(requests);
        let (mut tokens, mut best) = (1.0, (0, 1.0 / (plain + drafting)));
        for (count, chance) in (1..).zip(selection.chances()) {
            tokens += f64::from(chance);
            // No node is free, whatever noise suggests. Cost rises in steps, so every count is tried.
            let least = plain * (1.0 + 0.004 * count as f64);
            let seconds = costs.hopeful_seconds(requests * (count + 1)).max(least);
            if tokens / (seconds + drafting) > best.1 {
                best = (count, tokens / (seconds + drafting));
            }
        }
        if *drafts_in_a_row >= PLAIN_EVERY * requests && selection.chances().take(best.0).sum::<f32>() < 1.0 {
            best.0 = 0;
        }
        *drafts_in_a_row = if best.0 == 0 { 0 } else { *drafts_in_a_row + 1 };
        *nodes += RECENT * ((best.0 + 1) as f64 - *nodes);
        selection.copy(draft, best.0, out)
    }
}
