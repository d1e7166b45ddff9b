//! What a call costs by its size, learned from noisy timings.
//!
//! A Kalman filter tracks the logarithm of the time at each size. The sizes share one level, which drifts as the
//! context grows and the machine's load changes, so a slow spell is not blamed on the size that was tried during it.
//! Neighbouring sizes are correlated, so one timing informs them all, yet the curve is free to have steps.

/// The sizes that are tracked; those between are interpolated. Small ones are dense, since a CPU kernel's steps lie
/// there. Past the last, any machine is bound by arithmetic, and time is in proportion to size.
const SIZES: [usize; 44] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 20, 22, 24, 28, 32, 40, 48, 56, 64, 80, 96, 112,
    128, 160, 192, 224, 256, 320, 384, 512, 768, 1024, 1536, 2048, 4096, 8192,
];
const COUNT: usize = SIZES.len();

/// The first guess at each further node's cost, as a share of a call with one. It lies between a CPU's and a GPU's.
const FIRST_NODE_COST: f64 = 0.08;
/// Past this many nodes the first guess is a power law, so that a curve which is found to be flat is expected to stay
/// so. With a cost for each node, large sizes would look too dear ever to be tried.
const FEW_NODES: usize = 8;
/// Halfway between a flat cost and one in proportion to the size.
const FIRST_EXPONENT: f64 = 0.5;
/// How wrong that guess may be, as variances. The curve is a power law of unknown exponent, with a random walk around
/// it, a quirk of each size, and a level.
const EXPONENT_DOUBT: f64 = 0.1;
const WALK_DOUBT: f64 = 0.04;
const QUIRK_DOUBT: f64 = 0.004;
const LEVEL_DOUBT: f64 = 1.0;

/// The variance of one timing. Calls of one size differ by about 6% on a shared machine.
const NOISE: f64 = 0.06 * 0.06;
/// The variance that the level gains from call to call.
const DRIFT: f64 = 0.025 * 0.025;
/// With each call, the variance that each size gains, and the part of its first uncertainty that the shape regains.
const FORGETTING: f64 = 2e-5;
/// A timing that is slower by this many deviations counts only if the last of its size was too. The process was likely
/// descheduled, and believing that of a new size would keep it from being tried again.
const OUTLIER: f64 = 2.5;
/// The deviations by which a size gets the benefit of the doubt. Without that, an untried size would stay untried.
const OPTIMISM: f64 = 0.5;
/// One call in this many is far more hopeful, which finds a cheap size that hides just below a step in the cost.
const BOLD_EVERY: usize = 16;
const BOLD_OPTIMISM: f64 = 2.5;

#[derive(Clone, Debug)]
pub(super) struct CostCurve {
    mean: [f64; COUNT],
    covariance: [[f64; COUNT]; COUNT],
    shape_prior: [[f64; COUNT]; COUNT],
    /// The size of the last call that was timed.
    last: Option<usize>,
    calls: usize,
    /// By size, the surprise of its last timing if that was an outlier.
    suspect: [Option<f64>; COUNT],
}

impl CostCurve {
    pub(super) fn new() -> Self {
        let shape_prior = SIZES.map(|a| {
            SIZES.map(|b| {
                let (x, y) = ((a as f64).ln(), (b as f64).ln());
                EXPONENT_DOUBT * x * y + WALK_DOUBT * x.min(y) + if a == b { QUIRK_DOUBT } else { 0.0 }
            })
        });
        let covariance = shape_prior.map(|row| row.map(|entry| entry + LEVEL_DOUBT));
        Self { mean: SIZES.map(first_guess), covariance, shape_prior, last: None, calls: 0, suspect: [None; COUNT] }
    }

    pub(super) fn is_timed(&self) -> bool {
        self.last.is_some()
    }

    /// One step of the filter, for a call of `nodes` that took `seconds`.
    pub(super) fn observe(&mut self, nodes: usize, seconds: f64) {
        if nodes == 0 || seconds <= 0.0 {
            return;
        }
        let mut surprise = seconds.ln() - self.log_seconds(nodes);
        if !self.is_timed() {
            // The first guess has no unit, so the first timing only sets the level.
            for mean in &mut self.mean {
                *mean += surprise;
            }
            surprise = 0.0;
        }
        self.last = Some(nodes);
        self.calls += 1;
        self.let_drift();

        let covariances = self.covariance.each_ref().map(|row| interpolate(row, nodes));
        let variance = interpolate(&covariances, nodes) + NOISE;
        let usual = OUTLIER * variance.sqrt();
        if let Some(surprise) = self.believed(nodes, surprise, usual) {
            // A timing that is far off is taken to be noisier too.
            self.correct(&covariances, variance * (surprise.abs() / usual).max(1.0), surprise);
        }
    }

    /// Adds the doubt that comes with the passing of one call.
    fn let_drift(&mut self) {
        for (size, (row, prior)) in self.covariance.iter_mut().zip(&self.shape_prior).enumerate() {
            for (entry, prior) in row.iter_mut().zip(prior) {
                *entry += DRIFT + FORGETTING * prior;
            }
            row[size] += FORGETTING;
        }
    }

    /// How much of `surprise` to learn from. One above `usual` is held back until the next of its size confirms it.
    fn believed(&mut self, nodes: usize, surprise: f64, usual: f64) -> Option<f64> {
        let is_outlier = surprise > usual;
        let earlier = self.suspect[index(nodes)];
        self.suspect[index(nodes)] = is_outlier.then_some(surprise);
        if is_outlier { earlier.map(|earlier| surprise.min(earlier)) } else { Some(surprise) }
    }

    /// Moves each size by its share of the `surprise` in a timing, given the timing's `variance` and its `covariances`
    /// with the sizes.
    fn correct(&mut self, covariances: &[f64; COUNT], variance: f64, surprise: f64) {
        for ((mean, row), own) in self.mean.iter_mut().zip(&mut self.covariance).zip(covariances) {
            *mean += own / variance * surprise;
            for (entry, other) in row.iter_mut().zip(covariances) {
                *entry -= own * other / variance;
            }
        }
    }

    /// The expected time of a call.
    pub(super) fn seconds(&self, nodes: usize) -> f64 {
        self.log_seconds(nodes).exp()
    }

    /// A hopeful time for a call, by how little is known of it compared with the last one.
    pub(super) fn hopeful_seconds(&self, nodes: usize) -> f64 {
        let (a, b) = (index(nodes), index(self.last.unwrap_or(nodes)));
        let doubt = self.covariance[a][a] + self.covariance[b][b] - 2.0 * self.covariance[a][b];
        let optimism = if self.calls % BOLD_EVERY == BOLD_EVERY - 1 { BOLD_OPTIMISM } else { OPTIMISM };
        (self.log_seconds(nodes) - optimism * doubt.max(0.0).sqrt()).exp()
    }

    fn log_seconds(&self, nodes: usize) -> f64 {
        interpolate(&self.mean, nodes) + (nodes as f64 / SIZES[COUNT - 1] as f64).max(1.0).ln()
    }
}

/// The logarithm of a call's time, in calls of one node, before any is timed.
fn first_guess(nodes: usize) -> f64 {
    let few = nodes.min(FEW_NODES) as f64;
    (1.0 + FIRST_NODE_COST * (few - 1.0)).ln() + FIRST_EXPONENT * (nodes as f64 / few).ln()
}

/// The first size that is at least `nodes`, or else the last.
fn index(nodes: usize) -> usize {
    SIZES.partition_point(|&size| size < nodes).min(COUNT - 1)
}

fn interpolate(values: &[f64; COUNT], nodes: usize) -> f64 {
    let above = index(nodes);
    let below = above.saturating_sub(1);
    let short = SIZES[above].saturating_sub(nodes) as f64 / (SIZES[above] - SIZES[below]).max(1) as f64;
    values[above] + short * (values[below] - values[above])
}
