use std::cmp::Ordering;

use decode_core::TokenId;

/// A live beam with one more token.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    pub(crate) total: f64,
    pub(crate) parent: usize,
    pub(crate) token: TokenId,
    /// What ranked the token in its row. It separates totals that rounding made equal, as the row's scan does.
    pub(crate) key: f32,
    /// The log-probability to record for the token.
    pub(crate) logprob: f32,
    /// In beam sampling, what chance adds to the total to decide whether the candidate is drawn.
    pub(crate) noise: f32,
}

impl Candidate {
    fn priority(&self) -> f64 {
        self.total + f64::from(self.noise)
    }
}

/// The best candidates of a step. A larger pool of the same candidates begins with a smaller one.
#[derive(Debug, Default)]
pub(crate) struct Pool {
    candidates: Vec<Candidate>,
    size: usize,
    floor: Option<f64>,
}

impl Pool {
    pub(crate) fn reset(&mut self, size: usize) {
        self.candidates.clear();
        self.size = size;
        self.floor = None;
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// A total, with its noise, that a candidate must reach to get in, once the pool is full.
    pub(crate) fn floor(&self) -> Option<f64> {
        self.floor
    }

    pub(crate) fn admits(&self, total: f64) -> bool {
        total >= self.floor.unwrap_or(f64::MIN)
    }

    pub(crate) fn push(&mut self, candidate: Candidate) {
        self.candidates.push(candidate);
        // The slack spreads the cost of a selection over many pushes.
        let slack = if self.floor.is_some() { self.size / 2 } else { 0 };
        if self.candidates.len() >= self.size + slack {
            let (_, last, _) = self.candidates.select_nth_unstable_by(self.size - 1, rank);
            self.floor = Some(last.priority());
            self.candidates.truncate(self.size);
        }
    }

    /// Ranks the candidates, after the last push.
    pub(crate) fn sort(&mut self) {
        self.candidates.sort_unstable_by(rank);
        self.candidates.truncate(self.size);
    }

    /// Once sorted, takes the candidates as drawn in lots of `lot`, and ranks each lot by its totals alone.
    pub(crate) fn rank_draws(&mut self, lot: usize) {
        for candidate in &mut self.candidates {
            candidate.noise = 0.0;
        }
        for drawn in self.candidates.chunks_mut(lot) {
            drawn.sort_unstable_by(rank);
        }
    }

    pub(crate) fn get(&self, rank: usize) -> Option<Candidate> {
        self.candidates.get(rank).copied()
    }
}

fn rank(a: &Candidate, b: &Candidate) -> Ordering {
    // Adding zero makes -0 and +0 a tie.
    b.priority()
        .total_cmp(&a.priority())
        .then_with(|| a.parent.cmp(&b.parent).then((b.key + 0.0).total_cmp(&(a.key + 0.0))).then(a.token.cmp(&b.token)))
}
