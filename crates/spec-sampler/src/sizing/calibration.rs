use decode_core::{Draft, TokenId};

/// The upper edges of the bins of claimed chances. They are closest at the two ends, where most claims fall.
const EDGES: [f32; 8] = [0.05, 0.12, 0.25, 0.45, 0.65, 0.85, 0.95, f32::INFINITY];
/// What is left of a bin's evidence after each new outcome. A drafter is judged by its last hundred or so.
const MEMORY: f32 = 0.99;
/// The expected hits that the drafter's own word is worth, so that a few early misses do not silence it.
const PRIOR_HITS: f32 = 3.0;
/// A claim of zero counts as this, so that evidence can still raise it.
const LEAST_CLAIM: f32 = 0.01;
/// No guess is certain, so a long chain always promises a little less with each token.
const HIGHEST_CHANCE: f32 = 0.999;

/// How the chances that a drafter claims compare with what happens. Each is for one guess, given its parent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Calibration {
    bins: [Bin; EDGES.len()],
}

/// The recent guesses whose claims lay between two edges.
#[derive(Clone, Copy, Debug, Default)]
struct Bin {
    /// How many of them should have come true, by their claims, and how many did.
    claimed: f32,
    hits: f32,
}

impl Calibration {
    pub(crate) fn chance(&self, claim: f32) -> f32 {
        let claim = bounded(claim);
        let Bin { claimed, hits } = self.bins[bin(claim)];
        (claim * (hits + PRIOR_HITS) / (claimed + PRIOR_HITS)).min(HIGHEST_CHANCE)
    }

    /// Learns from every guess whose parent came true, evaluated or not: the `tokens` that followed node `from` show
    /// it. So a drafter that is not trusted at all is still seen to recover, at no cost.
    pub(crate) fn observe(&mut self, draft: &Draft, from: usize, claim: impl Fn(usize) -> f32, tokens: &[TokenId]) {
        let (tree, mut node) = (draft.tree(), from);
        for &token in tokens {
            for child in tree.children(node) {
                let claim = bounded(claim(child));
                let Bin { claimed, hits } = &mut self.bins[bin(claim)];
                *claimed = *claimed * MEMORY + claim;
                *hits = *hits * MEMORY + f32::from(tree.tokens()[child] == token);
            }
            let Some(child) = tree.child(node, token) else { return };
            node = child;
        }
    }
}

/// The chance that a draft's scores give `node` once its parent is accepted.
pub(crate) fn claim(draft: &Draft, node: usize) -> f32 {
    draft.tree().parent(node).map_or(1.0, |parent| draft.scores()[node] / draft.scores()[parent])
}

fn bounded(claim: f32) -> f32 {
    if claim.is_nan() { LEAST_CLAIM } else { claim.clamp(LEAST_CLAIM, 1.0) }
}

fn bin(claim: f32) -> usize {
    EDGES.partition_point(|&edge| edge < claim)
}
