//! The chance of each candidate for the next token, from what the head and the other drafter say of it.
//!
//! The candidates, and one more class for all other tokens, are the classes of a logistic regression. It learns from
//! every token that follows them, so it comes to ignore a source that is wrong, and to trust two that agree.

/// The logarithms of the two sources' probabilities, and two marks: for the head's favourite, and for the rest.
type Features = [f32; 4];

/// The weights before anything is learned, for a head alone and beside another drafter. The model agrees with a head's
/// favourite more often than the head's own softmax says.
const FIRST_WEIGHTS: [Features; 2] = [[1.3, 0.0, 0.0, 0.0], [0.8, 0.4, 0.2, 0.0]];
/// No evidence makes a source's worse guess the likelier one, nor rules out that a source recovers.
const LOWEST_WEIGHTS: Features = [0.02, 0.0, 0.0, -8.0];
const HIGHEST_WEIGHTS: Features = [4.0, 4.0, 4.0, 8.0];
/// Each weight moves by this much times its slope, over the root of the sum of its recent slopes' squares.
const LEARNING_RATE: f32 = 0.2;
/// That sum at first, which is how much the first weights are trusted, and what is left of it after each token.
const FIRST_SQUARES: f32 = 4.0;
const MEMORY: f32 = 0.998;
/// What a source is taken to say of a token that it does not name, and the least that it leaves to the rest.
const UNNAMED: f32 = 0.005;
const LEAST_PROBABILITY: f32 = 1e-5;

/// What each source says of one token, if it names it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claims {
    pub(super) head: Option<f32>,
    pub(super) other: Option<f32>,
}

/// The candidates after one node.
#[derive(Clone, Debug)]
pub(super) struct Contest {
    /// Whether the head went on from its own state, and not the model's.
    is_deep: bool,
    has_other: bool,
    /// The last is for the rest.
    classes: Vec<Features>,
}

impl Contest {
    pub(super) fn new(candidates: &[Claims], is_deep: bool) -> Self {
        let heads = || candidates.iter().filter_map(|claims| claims.head);
        let others = || candidates.iter().filter_map(|claims| claims.other);
        let has_other = others().next().is_some();
        let (favourite, unlisted) = (heads().fold(0.0, f32::max), heads().fold(UNNAMED, f32::min) / 2.0);
        let features = |head: f32, other: f32, is_favourite: bool, is_rest: bool| {
            let log = |probability: f32| probability.clamp(LEAST_PROBABILITY, 1.0).ln();
            [log(head), if has_other { log(other) } else { 0.0 }, f32::from(is_favourite), f32::from(is_rest)]
        };
        let mut classes = Vec::with_capacity(candidates.len() + 1);
        for &Claims { head, other } in candidates {
            classes.push(features(head.unwrap_or(unlisted), other.unwrap_or(UNNAMED), head == Some(favourite), false));
        }
        let rest = |named: f32| (1.0 - named).max(UNNAMED);
        classes.push(features(rest(heads().sum()), rest(others().sum()), false, true));
        Self { is_deep, has_other, classes }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Blend {
    /// By `is_deep`, and then by `has_other`.
    regressions: [[Regression; 2]; 2],
}

#[derive(Clone, Copy, Debug)]
struct Regression {
    weights: Features,
    squares: Features,
}

impl Default for Blend {
    fn default() -> Self {
        Self { regressions: [FIRST_WEIGHTS.map(|weights| Regression { weights, squares: [FIRST_SQUARES; 4] }); 2] }
    }
}

impl Blend {
    /// The chance of each candidate, and then that of the rest.
    pub(super) fn chances(&self, contest: &Contest) -> Vec<f32> {
        let weights = self.regressions[usize::from(contest.is_deep)][usize::from(contest.has_other)].weights;
        let score = |class: &Features| class.iter().zip(weights).map(|(feature, weight)| feature * weight).sum();
        let scores: Vec<f32> = contest.classes.iter().map(score).collect();
        let best = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let total: f32 = scores.iter().map(|score| (score - best).exp()).sum();
        scores.iter().map(|score| (score - best).exp() / total).collect()
    }

    /// Learns that the candidate at index `winner` came true, or none of them.
    pub(super) fn learn(&mut self, contest: &Contest, winner: Option<usize>) {
        let chances = self.chances(contest);
        let winner = contest.classes[winner.unwrap_or(contest.classes.len() - 1)];
        let Regression { weights, squares } =
            &mut self.regressions[usize::from(contest.is_deep)][usize::from(contest.has_other)];
        for index in 0..weights.len() {
            let expected: f32 = contest.classes.iter().zip(&chances).map(|(class, chance)| class[index] * chance).sum();
            let slope = winner[index] - expected;
            squares[index] = (MEMORY * squares[index] + slope * slope).max(FIRST_SQUARES);
            let moved = weights[index] + LEARNING_RATE * slope / squares[index].sqrt();
            weights[index] = moved.clamp(LOWEST_WEIGHTS[index], HIGHEST_WEIGHTS[index]);
        }
    }
}

#[cfg(test)]
mod tests {
    use decode_core::Rng;

    use super::*;

    /// The two sources each claim 0.8 for a token of their own, and are right as often as `truth` says.
    fn learned(truth: [f64; 2]) -> Vec<f32> {
        let claims = [Claims { head: Some(0.8), other: None }, Claims { head: Some(0.01), other: Some(0.8) }];
        let (mut blend, contest, mut rng) = (Blend::default(), Contest::new(&claims, false), Rng::new(3));
        for _ in 0..1000 {
            let draw = rng.uniform();
            blend.learn(&contest, [truth[0], truth[0] + truth[1]].iter().position(|&edge| draw < edge));
        }
        blend.chances(&contest)
    }

    #[test]
    fn chances_come_to_match_what_happens_whatever_is_claimed() {
        for truth in [[0.7, 0.1], [0.0, 0.6], [0.3, 0.3], [0.0, 0.0]] {
            let chances = learned(truth);
            for (chance, truth) in chances.iter().zip(truth) {
                assert!((f64::from(*chance) - truth).abs() < 0.06, "{chances:?} for {truth:?}");
            }
        }
    }
}
