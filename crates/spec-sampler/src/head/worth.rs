//! Whether a level of the head saves more time than it takes.

use std::time::Duration;

/// The upper edges of the bins of the other drafter's best chance at a node. The surer it is, the less a head adds.
const EDGES: [f32; 4] = [0.3, 0.6, 0.85, f32::INFINITY];
/// The tokens that a head is hoped to add at a node, by bin, which is enough for it to be tried.
const FIRST_GAINS: [f32; EDGES.len()] = [0.5, 0.3, 0.15, 0.05];
/// That hope counts as this many outcomes, and the mean then goes over about this many.
const FIRST_OUTCOMES: f32 = 2.0;
const MOST_OUTCOMES: f32 = 20.0;
/// The share of the time that goes to levels which seem not to pay, to see whether that has changed.
const PROBING: f64 = 0.004;
/// The first levels are slow, as nothing is in the processor's caches yet. The fastest of this many sets the time.
const FIRST_TIMINGS: usize = 3;
const RECENT_TIMING: f64 = 0.1;
/// A level counts as at most this many usual ones, since the process may have been descheduled.
const SLOWEST_LEVEL: f64 = 2.0;

/// What a draft's tokens and nodes are worth, as a sizer sees it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Prices {
    /// The time that one more accepted token saves.
    pub(super) token_seconds: f64,
    /// What evaluating a guess costs, in tokens.
    pub(super) guess: f32,
}

impl Prices {
    /// The `gain` of a node that is sure to be reached, for one that is reached with the chance `reach`. Its guesses
    /// cost as much as ever.
    pub(super) fn gain_at(self, reach: f32, gain: f32) -> f32 {
        (reach * (gain + self.guess) - self.guess).max(0.0)
    }

    pub(super) fn in_tokens(self, seconds: f64) -> f32 {
        (seconds / self.token_seconds) as f32
    }
}

/// Running means of tokens gained, by how sure the other drafter was.
#[derive(Clone, Debug)]
pub(super) struct Gains {
    means: [f32; EDGES.len()],
    outcomes: [f32; EDGES.len()],
}

impl Default for Gains {
    fn default() -> Self {
        Self { means: FIRST_GAINS, outcomes: [FIRST_OUTCOMES; EDGES.len()] }
    }
}

impl Gains {
    pub(super) fn at(&self, sureness: f32) -> f32 {
        self.means[bin(sureness)]
    }

    pub(super) fn observe(&mut self, sureness: f32, gain: f32) {
        let bin = bin(sureness);
        self.outcomes[bin] = MOST_OUTCOMES.min(self.outcomes[bin] + 1.0);
        self.means[bin] += (gain - self.means[bin]) / self.outcomes[bin];
    }
}

fn bin(sureness: f32) -> usize {
    EDGES.partition_point(|&edge| edge < sureness)
}

#[derive(Clone, Copy, Debug, Default)]
struct Timing {
    seconds: f64,
    count: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Worth {
    /// What the head adds to a whole draft, less the time of its levels after the first. A head that fills a block in
    /// one pass earns its first level only with the later ones.
    pub(super) of_drafts: Gains,
    /// What it adds below one node after the first level.
    pub(super) of_nodes: Gains,
    /// Of a draft's first level, and of a later one.
    timings: [Timing; 2],
    /// The time that is saved up for probing.
    savings: f64,
}

impl Worth {
    /// The time of a level. One that is not timed yet is free, so that it is tried.
    pub(super) fn seconds(&self, is_deep: bool) -> f64 {
        let Timing { seconds, count } = self.timings[usize::from(is_deep)];
        if count < FIRST_TIMINGS { 0.0 } else { seconds }
    }

    pub(super) fn time_level(&mut self, is_deep: bool, time: Duration) {
        let (Timing { seconds, count }, time) = (&mut self.timings[usize::from(is_deep)], time.as_secs_f64());
        *seconds = match *count {
            0 => time,
            1..FIRST_TIMINGS => seconds.min(time),
            _ => *seconds + RECENT_TIMING * (time.min(SLOWEST_LEVEL * *seconds) - *seconds),
        };
        *count = count.saturating_add(1);
    }

    /// Saves up a step's share for probing, but never more than one level takes.
    pub(super) fn save_up(&mut self, prices: Prices) {
        let dearest = self.seconds(false).max(self.seconds(true));
        self.savings = dearest.min(self.savings + PROBING * prices.token_seconds);
    }

    /// Pays for a level out of the savings, if they are enough.
    pub(super) fn probe(&mut self, is_deep: bool) -> bool {
        let seconds = self.seconds(is_deep);
        let is_enough = self.savings >= seconds;
        if is_enough {
            self.savings -= seconds;
        }
        is_enough
    }
}
