//! How many prompt tokens a step takes on.

use std::time::Duration;

/// The most prompt tokens in one step. More would be no faster, and would delay new requests and cancelling.
pub(super) const LARGEST_CHUNK: usize = 512;

/// A running answer waits no longer than this many seconds or this many of its plain steps, whichever is more.
const LONGEST_WAIT: f64 = 0.25;
const LONGEST_WAIT_IN_STEPS: usize = 5;

/// The share of the longest wait that a step aims for. The rest is for noise, and for the steps in which the cache grows:
/// on a virtual machine, the system can take 100 ms to supply a page of it.
const AIM: f64 = 0.5;

/// No node costs more than a plain step, so this many always fit in the longest wait.
const SMALLEST_CHUNK: usize = LONGEST_WAIT_IN_STEPS - 1;

/// What each earlier token adds to the cost of a node: from nothing, to that in the models where attention weighs most.
const ATTENTION_COSTS: [f64; 2] = [0.0, 1.0 / 1024.0];

/// How far one slow step can raise the time of the smallest, since the process may have been descheduled.
const SMALLEST_STEP_DRIFT: f64 = 1.05;

/// Nodes that a step evaluates.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    pub(super) nodes: usize,
    /// How many tokens come before those nodes, all added up.
    depths: usize,
}

impl Work {
    /// Adds `nodes` that each follow about `depth` tokens.
    pub(super) fn and(self, nodes: usize, depth: usize) -> Self {
        Self { nodes: self.nodes + nodes, depths: self.depths.saturating_add(nodes.saturating_mul(depth)) }
    }

    /// In nodes at depth 0, if each token before a node adds `attention` to its cost.
    fn cost(self, attention: f64) -> f64 {
        self.nodes as f64 + attention * self.depths as f64
    }
}

#[derive(Clone, Copy, Debug)]
struct Timed {
    nodes: f64,
    seconds: f64,
}

/// Sizes chunks from the times of earlier steps. It reads no clock.
#[derive(Debug, Default)]
pub(super) struct Pace {
    /// The last step, and its seconds.
    last: Option<(Work, f64)>,
    /// The steps with the fewest and the most nodes.
    extremes: Option<(Timed, Timed)>,
}

impl Pace {
    /// The most prompt tokens at this `depth` for a step that so many running `answers` wait for, with their `own` work.
    pub(super) fn chunk(&self, answers: usize, own: Work, depth: usize) -> usize {
        let Some((last, seconds)) = self.last else { return SMALLEST_CHUNK };
        let plain_step = self.plain_step();
        let aim = AIM * LONGEST_WAIT.max(plain_step * LONGEST_WAIT_IN_STEPS as f64);
        // Nodes cost less each in a larger step. So a step may grow in proportion, but it has to shrink by more.
        let factor = if seconds <= aim {
            aim / seconds
        } else {
            (aim - plain_step) / (seconds - plain_step) * (2.0 * aim / seconds).clamp(0.5, 1.0)
        };
        let token = Work::default().and(1, depth);
        let [one, other] = ATTENTION_COSTS.map(|each| (factor * last.cost(each) - own.cost(each)) / token.cost(each));
        // A large batch may use up the wait by itself, and must not starve prompts then.
        (one.min(other) as usize).max(SMALLEST_CHUNK).max(answers).min(LARGEST_CHUNK)
    }

    /// Learns that a step's `work` took `time`.
    pub(super) fn observe(&mut self, work: Work, time: Duration) {
        if work.nodes == 0 {
            return;
        }
        let nodes = work.nodes as f64;
        let step = Timed { nodes, seconds: time.as_secs_f64() };
        self.last = Some((work, step.seconds));
        let (smallest, largest) = self.extremes.get_or_insert((step, step));
        if nodes < smallest.nodes {
            smallest.nodes = nodes;
        } else if nodes == smallest.nodes {
            smallest.seconds *= SMALLEST_STEP_DRIFT;
        }
        smallest.seconds = smallest.seconds.min(step.seconds);
        if nodes >= largest.nodes {
            *largest = step;
        }
    }

    /// The seconds of a step with one node. With drafts, or beside a prompt, there may never have been one.
    fn plain_step(&self) -> f64 {
        let Some((smallest, largest)) = self.extremes else { return 0.0 };
        let mut each = smallest.seconds / smallest.nodes;
        if largest.nodes >= 2.0 * smallest.nodes {
            each = ((largest.seconds - smallest.seconds) / (largest.nodes - smallest.nodes)).clamp(0.0, each);
        }
        smallest.seconds - each * (smallest.nodes - 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;

    /// Milliseconds for a plain step, and for one more node: a GPU, small and large models on a CPU, the worst case.
    const MACHINES: [(f64, f64); 6] =
        [(8.0, 0.1), (24.0, 5.0), (27.0, 4.5), (63.0, 20.0), (400.0, 60.0), (100.0, 100.0)];

    struct Simulation {
        pace: Pace,
        rng: Rng,
        plain: f64,
        node: f64,
    }

    impl Simulation {
        fn new((plain, node): (f64, f64)) -> Self {
            Self { pace: Pace::default(), rng: Rng::new(1), plain, node }
        }

        /// The milliseconds of a step with `own` nodes of an answer, and `chunk` prompt tokens at `depth`.
        fn step(&mut self, own: usize, chunk: usize, depth: usize) -> f64 {
            // Attention triples the cost of a node along the prompt, but none costs more than a plain step.
            let each = f64::min(self.plain, self.node * (1.0 + depth as f64 / 2000.0));
            let millis = self.plain + self.node * (own - 1) as f64 + each * chunk as f64;
            let millis = millis * (1.0 - 0.1 * self.rng.uniform());
            self.pace.observe(Work::default().and(own, 0).and(chunk, depth), Duration::from_secs_f64(millis / 1e3));
            millis
        }

        /// Evaluates a prompt from `depth` on, beside an answer that has this many `nodes` in turn.
        fn assert_paced(&mut self, mut depth: usize, nodes: &[usize]) {
            let (limit, mut waits, mut chunk) = (f64::max(250.0, 5.0 * self.plain), Vec::new(), 0);
            for &nodes in nodes.iter().cycle().take(200) {
                chunk = self.pace.chunk(1, Work::default().and(nodes, 0), depth);
                waits.push(self.step(nodes, chunk, depth));
                depth = (depth + chunk).min(6000);
            }
            let mean = waits.iter().sum::<f64>() / waits.len() as f64;
            assert!(waits.iter().all(|&wait| wait <= limit), "{} {}: {waits:?}", self.plain, self.node);
            assert!(mean > 0.4 * limit || chunk == LARGEST_CHUNK, "{} {}: {mean}", self.plain, self.node);
        }
    }

    #[test]
    fn a_long_prompt_uses_about_half_of_the_longest_wait() {
        for mut simulation in MACHINES.map(Simulation::new) {
            simulation.step(1, 0, 0);
            simulation.assert_paced(0, &[1]);
        }
    }

    #[test]
    fn a_prompt_that_goes_on_from_a_long_prefix_is_not_sized_by_a_shallow_step() {
        for mut simulation in MACHINES.map(Simulation::new) {
            simulation.step(1, 0, 0);
            simulation.step(1, 30, 0);
            simulation.assert_paced(4000, &[1]);
        }
    }

    #[test]
    fn a_chunk_makes_way_for_a_large_draft() {
        let mut simulation = Simulation::new(MACHINES[2]);
        simulation.step(4, 0, 0);
        simulation.assert_paced(0, &[1, 32, 2, 20]);
    }

    #[test]
    fn a_slow_model_gets_its_five_steps_though_no_step_was_plain() {
        let mut simulation = Simulation::new((400.0, 30.0));
        simulation.step(1, 40, 0);
        simulation.assert_paced(0, &[6, 9]);
    }

    #[test]
    fn a_prompt_gets_its_share_of_a_batch_that_is_slow_by_itself() {
        let mut pace = Pace::default();
        let batch = Work::default().and(64, 0);
        pace.observe(batch, Duration::from_secs(2));
        assert_eq!(pace.chunk(64, batch, 0), 64);
    }
}
