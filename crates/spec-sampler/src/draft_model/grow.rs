//! Grows a draft tree, one pass of the draft model at a time.

use decode_core::row::Peaks;
use decode_core::{
    Draft, DraftLimits, History, Limits, Model, Node, NodeId, Prefetched, Result, RowQuery, Rows, Span, Stopwatch,
    TokenId,
};

use super::ModelState;
use super::cache::{SharedCache, User};
use crate::select::Selection;
use crate::sizing::{Calibration, guess_cost};

// `cargo xtask bench draft-model` measures what these constants are worth.
/// The most nodes that one pass expands. On a CPU, this many rows cost little more than one.
const WIDTH: usize = 4;
/// How much each of those nodes counts, best first. A weak node's children are mostly too weak to be evaluated.
const FRONTIER_SHARES: [f32; WIDTH] = [1.0, 0.5, 0.5, 0.5];
/// The most guesses below a node. Further ones are too unlikely to be evaluated.
const BRANCHES: usize = 5;
/// The candidates whose softmax stands for the row's. Once it is sharpened, the rest weigh next to nothing.
const CANDIDATES: usize = 16;
/// The target agrees with the draft model's favourite more often than the draft model's own softmax says.
const SHARPNESS: f32 = 1.5;
/// While drafting does not pay, one step in this many still drafts, to see whether that has changed.
const PROBE_EVERY: usize = 32;
/// The coverage that is assumed at first: hopeful enough for drafting to start.
const FIRST_COVERAGE: f32 = 0.7;
/// The weights of the newest outcome in the running averages. Hits are noisier than times, and so need more of them.
const RECENT_COVERAGE: f32 = 0.05;
const RECENT_PASS: f64 = 0.1;
/// A pass counts as at most this many usual ones, since the process may have been descheduled.
const SLOWEST_PASS: f64 = 2.0;

/// What all requests have learned about the draft model.
#[derive(Debug)]
pub(super) struct Experience {
    calibration: Calibration,
    /// Running averages: the time of a pass, and the chance that a node's guesses hold the true token.
    pass_seconds: Option<f64>,
    coverage: f32,
}

impl Default for Experience {
    fn default() -> Self {
        Self { calibration: Calibration::default(), pass_seconds: None, coverage: FIRST_COVERAGE }
    }
}

impl Experience {
    /// Whether a pass that expands nodes with this total chance of being reached saves more time than it takes.
    fn pays(&self, reach: f32, limits: DraftLimits) -> bool {
        let (Some(worth), Some(seconds)) = (limits.token_worth, self.pass_seconds) else { return true };
        f64::from(reach * self.coverage - guess_cost(limits)) * worth.as_secs_f64() > seconds
    }

    fn time_pass(&mut self, seconds: f64) {
        let average = self.pass_seconds.get_or_insert(seconds);
        *average += RECENT_PASS * (seconds.min(SLOWEST_PASS * *average) - *average);
    }
}

#[derive(Debug, Default)]
pub(super) struct TreeGrower {
    /// All the guesses of the last draft, and the length of the history that they followed.
    tree: Draft,
    context: usize,
    /// By node: the draft model's own probability for it, and its id there once it is evaluated.
    claims: Vec<f32>,
    evaluated: Vec<Option<NodeId>>,
    /// The steps since the draft model last ran.
    idle_steps: usize,
    peaks: Peaks,
    candidates: Vec<(TokenId, f32)>,
    selection: Selection,
}

impl TreeGrower {
    pub(super) fn draft<M: Model>(
        &mut self,
        ModelState { cache, experience, vocab_size, .. }: &mut ModelState<M>,
        user: User,
        history: History<'_>,
        limits: DraftLimits,
        draft: &mut Draft,
    ) -> Result<()> {
        let context = history.tokens();
        self.learn(experience, context);
        let limits = limits.depth(limits.depth.min(limits.nodes).min(cache.room(context.len())));
        self.idle_steps += 1;
        let is_worth_trying = experience.pays(1.0, limits) || self.idle_steps >= PROBE_EVERY;
        if limits.depth == 0 || !is_worth_trying {
            return Ok(());
        }
        self.idle_steps = 0;
        let branches = if limits.token_worth.is_some() { BRANCHES.min(limits.branching) } else { 1 };
        let width = pass_width(cache.limits, context.len(), limits.depth);

        self.tree.reset(context[context.len() - 1]);
        self.claims = vec![1.0];
        let catch_up = if limits.token_worth.is_some() { SharedCache::catch_up_briefly } else { SharedCache::catch_up };
        let mut nodes = catch_up(cache, user, history, width * limits.depth)?;
        if nodes.is_empty() {
            return Ok(());
        }
        self.evaluated = vec![nodes.last().map(Node::id)];
        let mut frontier = vec![0];
        while !frontier.is_empty() {
            let (began, first_new) = (Stopwatch::start(), self.tree.tree().len());
            let mut rows = Prefetched::new(cache.extend(user, &nodes)?, &[])?;
            for (index, &parent) in frontier.iter().enumerate() {
                self.list_candidates(&mut rows, index, *vocab_size)?;
                self.expand(parent, branches, &experience.calibration)?;
            }
            // A pass that catches up with a longer text says nothing of the next.
            if nodes.len() <= WIDTH {
                experience.time_pass(began.elapsed().as_secs_f64());
            }
            frontier = self.next_frontier(first_new, width, limits, experience);
            nodes.clear();
            for &node in &frontier {
                let new = self.model_node(node);
                self.evaluated[node] = Some(new.id());
                nodes.push(new);
            }
        }
        self.selection.rank_by_score(&self.tree, limits);
        self.selection.copy(&self.tree, limits.nodes, draft)
    }

    /// Compares the last draft with the tokens that came after it.
    fn learn(&mut self, experience: &mut Experience, context: &[TokenId]) {
        let followed = context.get(self.context..).unwrap_or_default();
        if let Some(&next) = followed.first()
            && self.tree.guesses() > 0
        {
            experience.calibration.observe(&self.tree, 0, |node| self.claims[node], followed);
            let covered = self.tree.tree().child(0, next).is_some();
            experience.coverage += RECENT_COVERAGE * (f32::from(covered) - experience.coverage);
        }
        self.context = context.len();
        self.tree.reset(0);
    }

    /// Finds the best tokens below `vocab_size` in a row.
    fn list_candidates(&mut self, rows: &mut dyn Rows, index: usize, vocab_size: usize) -> Result<()> {
        if rows.is_on_device() {
            let best = RowQuery::new(index, RowQuery::USUAL_COUNT).ask(rows)?;
            let shared = best.tokens().iter().filter(|&&(token, _)| (token as usize) < vocab_size);
            self.candidates.clear();
            self.candidates.extend(shared.take(CANDIDATES));
        } else {
            let row = rows.row(index)?;
            self.peaks.scan(&row[..row.len().min(vocab_size)]).top_k(CANDIDATES, &mut self.candidates);
        }
        Ok(())
    }

    /// Adds the best of the candidates below `parent`.
    fn expand(&mut self, parent: usize, branches: usize, calibration: &Calibration) -> Result<()> {
        let best = self.candidates.first().map_or(0.0, |&(_, logit)| logit);
        let weight = |logit: f32| if logit == best { 1.0 } else { ((logit - best) * SHARPNESS).exp() };
        let total: f32 = self.candidates.iter().map(|&(_, logit)| weight(logit)).sum();
        for &(token, logit) in self.candidates.iter().take(branches) {
            let claim = weight(logit) / total;
            self.tree.push(token, parent, self.tree.scores()[parent] * calibration.chance(claim))?;
            self.claims.push(claim);
            self.evaluated.push(None);
        }
        Ok(())
    }

    /// The best of the nodes from `first_new` on, if expanding them is likely to pay.
    fn next_frontier(
        &self,
        first_new: usize,
        width: usize,
        limits: DraftLimits,
        experience: &Experience,
    ) -> Vec<usize> {
        let (tree, scores) = (self.tree.tree(), self.tree.scores());
        let promising = |&node: &usize| tree.depth(node) < limits.depth && scores[node] >= guess_cost(limits);
        let mut frontier: Vec<_> = (first_new..tree.len()).filter(promising).collect();
        frontier.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        frontier.truncate(width);
        let reach = frontier.iter().zip(FRONTIER_SHARES).map(|(&node, share)| scores[node] * share).sum();
        if experience.pays(reach, limits) { frontier } else { Vec::new() }
    }

    /// A guess as a node for the draft model, which has evaluated its parent.
    fn model_node(&self, node: usize) -> Node {
        let tree = self.tree.tree();
        Node::new(tree.tokens()[node], tree.parent(node).and_then(|parent| self.evaluated[parent]))
    }
}

/// How many nodes each pass may expand, in a draft of `depth` passes after `context` tokens.
fn pass_width(model: Limits, context: usize, depth: usize) -> usize {
    let has_room = model.capacity - context >= WIDTH * depth && model.tips >= WIDTH * depth;
    let width = if model.span == Span::Tree && has_room { WIDTH } else { 1 };
    width.min(model.rows_per_call).min(model.nodes_per_call)
}
