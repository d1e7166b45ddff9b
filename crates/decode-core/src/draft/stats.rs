use crate::TokenTree;

/// How drafts fared over a run. Depth 0 is the first guess below the root.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DraftStats {
    steps: usize,
    drafted: usize,
    depths: Vec<Depth>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Depth {
    /// Steps that accepted everything above and had a guess here.
    offered: usize,
    accepted: usize,
}

impl DraftStats {
    /// Counts one step, which evaluated `tree` and accepted these nodes below its root.
    pub fn record(&mut self, tree: &TokenTree, accepted: &[usize]) {
        self.steps += 1;
        self.drafted += tree.len().saturating_sub(1);
        let rejected = tree.children(accepted.last().copied().unwrap_or(0)).next().is_some();
        let offered = accepted.len() + usize::from(rejected);
        if self.depths.len() < offered {
            self.depths.resize(offered, Depth::default());
        }
        for (index, depth) in self.depths[..offered].iter_mut().enumerate() {
            depth.offered += 1;
            depth.accepted += usize::from(index < accepted.len());
        }
    }

    /// Counts the steps of another run too.
    pub(crate) fn add(&mut self, other: &Self) {
        self.steps += other.steps;
        self.drafted += other.drafted;
        self.depths.resize(self.depths.len().max(other.depths.len()), Depth::default());
        for (depth, other) in self.depths.iter_mut().zip(&other.depths) {
            depth.offered += other.offered;
            depth.accepted += other.accepted;
        }
    }

    /// Steps counted, with or without a draft.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// Guesses evaluated.
    pub fn drafted(&self) -> usize {
        self.drafted
    }

    /// Guesses that became output.
    pub fn accepted(&self) -> usize {
        self.depths.iter().map(|depth| depth.accepted).sum()
    }

    /// By depth, how often a guess was accepted, of the steps that got that far and had one.
    pub fn accept_rates(&self) -> Vec<f64> {
        self.depths.iter().map(|depth| depth.accepted as f64 / depth.offered as f64).collect()
    }

    /// By depth, how often there was a guess, of the steps that got that far.
    pub fn draft_rates(&self) -> Vec<f64> {
        let reached = std::iter::once(self.steps).chain(self.depths.iter().map(|depth| depth.accepted));
        self.depths.iter().zip(reached).map(|(depth, reached)| depth.offered as f64 / reached as f64).collect()
    }

    /// By depth, how often a guess was accepted, of all the steps that got that far. A simulator fed these rates
    /// makes as many tokens per step as the run did.
    pub fn advance_rates(&self) -> Vec<f64> {
        self.accept_rates().iter().zip(self.draft_rates()).map(|(accept, draft)| accept * draft).collect()
    }
}
