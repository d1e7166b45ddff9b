//! What an adaptive sizer has learned, and the two choices that it makes from that: what to ask for, and what to take.

use std::time::Duration;

use decode_core::{Draft, DraftLimits, TokenId};

use super::calibration::{Calibration, claim};
use super::cost::CostCurve;
use crate::select::Selection;

/// The guesses asked for at first, and at least. A CPU seldom has use for more.
const FIRST_ASK: f64 = 31.0;
/// The factor by which the ask grows after an offer that was too small, and shrinks after any other.
/// It gets from the first ask to the largest draft in some 40 steps.
const ASK_GROWTH: f64 = 1.05;
/// A draft of at least `LARGE_DRAFT` guesses should be cut from an offer `HEADROOM` times its size. Only a call that
/// much larger shows, through the noise, whether more would pay.
const LARGE_DRAFT: usize = 12;
const HEADROOM: usize = 3;
/// The cost of an early guess is the mean over this many, since the step between two sizes is too noisy to go by.
const EARLY_GUESSES: f64 = 4.0;
/// A guess is asked for if it promises this share of its cost: its score may be too modest, and only trying shows that.
const BENEFIT_OF_DOUBT: f64 = 0.5;
/// The range of the least score, at the first ask. Below it, drafting is wasted. Above it, a drafter that is not
/// trusted would offer nothing, and so never be seen to recover.
const LOWEST_MIN_SCORE: f64 = 0.02;
const HIGHEST_MIN_SCORE: f64 = 0.2;
/// After this many drafts in a row, one that promises little is left out, to time a plain step again. Some models
/// have a much faster path for a single token, which no timing of a draft would hint at.
const PLAIN_EVERY: usize = 24;
/// The accepted guesses that such a draft promises at most.
const LITTLE_PROMISE: f32 = 1.0;
/// The weight of the newest step in the running averages, which thus span some 20 steps.
const RECENT: f64 = 0.05;
/// Drafting counts as at most this many plain steps. A draft model's first draft includes the whole prompt, which says
/// nothing of the next.
const LONGEST_DRAFTING: f64 = 2.0;

/// What evaluating a guess costs, in tokens, by the `limits` that a sizer gave.
pub(crate) fn guess_cost(limits: DraftLimits) -> f32 {
    limits.min_score / BENEFIT_OF_DOUBT as f32
}

/// The caller's settings.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub(super) max_size: usize,
    pub(super) least_node_cost: f64,
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) costs: CostCurve,
    /// The call that `costs` heard of last.
    pub(super) last_call: Option<u64>,
    pub(super) selection: Selection,
    calibration: Calibration,
    /// How many guesses to ask for.
    ask: f64,
    drafts_in_a_row: usize,
    /// Running averages for one request's step.
    tokens: f64,
    draft_seconds: f64,
    nodes: f64,
}

impl State {
    pub(super) fn new() -> Self {
        Self {
            costs: CostCurve::new(),
            last_call: None,
            selection: Selection::default(),
            calibration: Calibration::default(),
            ask: FIRST_ASK,
            drafts_in_a_row: PLAIN_EVERY,
            tokens: 1.0,
            draft_seconds: 0.0,
            nodes: 1.0,
        }
    }

    pub(super) fn limits(&self, bounds: Bounds, requests: usize) -> DraftLimits {
        // One request's part of a call in which each has this many nodes.
        let seconds = |nodes: f64| self.costs.seconds((nodes * requests as f64).round() as usize) / requests as f64;
        let token_worth = (seconds(self.nodes) + self.draft_seconds) / self.tokens;
        let guess_seconds = (seconds(1.0 + EARLY_GUESSES) - seconds(1.0)) / EARLY_GUESSES;
        let min_score = (BENEFIT_OF_DOUBT * guess_seconds / token_worth).clamp(LOWEST_MIN_SCORE, HIGHEST_MIN_SCORE);
        // Scores fall about as fast as a tree grows, and the square lets the ask, not the score, end a large draft.
        let min_score = min_score * (FIRST_ASK / self.ask).powi(2);
        let limits = DraftLimits::new(bounds.max_size.min(self.ask as usize)).min_score(min_score as f32);
        match Duration::try_from_secs_f64(token_worth) {
            Ok(worth) if self.costs.is_timed() => limits.token_worth(worth),
            _ => limits,
        }
    }

    /// Ranks the guesses by their calibrated chances. The first `trunk` are certain.
    pub(super) fn rank(&mut self, draft: &Draft, trunk: usize, limits: DraftLimits) {
        self.selection.rank(draft, limits, |node, parent_chance| {
            if node <= trunk { 1.0 } else { parent_chance * self.calibration.chance(claim(draft, node)) }
        });
    }

    /// How many of the ranked guesses to evaluate.
    pub(super) fn choose_size(&mut self, bounds: Bounds, requests: usize) -> usize {
        let mut size = self.fastest_size(bounds, requests);
        self.adjust_ask(size, requests);
        let promise: f32 = self.selection.chances().take(size).sum();
        if self.drafts_in_a_row >= PLAIN_EVERY * requests && promise < LITTLE_PROMISE {
            size = 0;
        }
        self.drafts_in_a_row = if size == 0 { 0 } else { self.drafts_in_a_row + 1 };
        self.nodes += RECENT * ((size + 1) as f64 - self.nodes);
        size
    }

    pub(super) fn observe_guesses(&mut self, draft: &Draft, trunk: usize, time: Duration, tokens: &[TokenId]) {
        // The forced tokens say nothing of the drafter, and its guesses count only if those came.
        if let Some(forced) = draft.tree().tokens().get(1..=trunk)
            && let Some(after_trunk) = tokens.strip_prefix(forced)
        {
            self.calibration.observe(draft, trunk, |node| claim(draft, node), after_trunk);
        }
        self.tokens += RECENT * (tokens.len().max(1) as f64 - self.tokens);
        let seconds = time.as_secs_f64().min(LONGEST_DRAFTING * self.costs.seconds(1));
        self.draft_seconds += RECENT * (seconds - self.draft_seconds);
    }

    /// The size with the most tokens per second, if the other requests choose as this one does.
    fn fastest_size(&self, bounds: Bounds, requests: usize) -> usize {
        let drafting = if self.costs.is_timed() { self.draft_seconds * requests as f64 } else { 0.0 };
        let plain = self.costs.hopeful_seconds(requests);
        let (mut best_size, mut best_rate) = (0, 1.0 / (plain + drafting));
        let mut tokens = 1.0;
        // Cost rises in steps, so every size is tried.
        for (size, chance) in (1..=bounds.max_size).zip(self.selection.chances()) {
            tokens += f64::from(chance);
            let least = plain * (1.0 + bounds.least_node_cost * size as f64);
            let seconds = self.costs.hopeful_seconds(requests * (size + 1)).max(least);
            let rate = tokens / (seconds + drafting);
            if rate > best_rate {
                (best_size, best_rate) = (size, rate);
            }
        }
        best_size
    }

    fn adjust_ask(&mut self, taken: usize, requests: usize) {
        let offered = self.selection.chances().len();
        let growth = ASK_GROWTH.powf(1.0 / requests as f64);
        let wants_more = (taken == offered && taken > 0) || (taken >= LARGE_DRAFT && offered < HEADROOM * taken);
        if wants_more && self.costs.is_timed() {
            self.ask = (self.ask * growth).min(crate::MAX_DRAFT_SIZE as f64);
        } else {
            self.ask = (self.ask / growth).max(FIRST_ASK);
        }
    }
}
