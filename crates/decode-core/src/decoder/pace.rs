//! How many prompt tokens a step takes on.

use std::time::Duration;

/// The most prompt tokens in one step. More would be no faster, and would delay new requests and cancelling.
const LARGEST_CHUNK: usize = 512;

/// A running answer waits no longer than this time or this many of its plain steps, whichever is more.
const LONGEST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT_IN_STEPS: u32 = 5;

/// The share of the longest wait that a step aims for. The rest is for noise.
const AIM: f64 = 0.7;

/// No node costs more than a plain step, so this many always fit in the longest wait.
const SMALLEST_CHUNK: usize = LONGEST_WAIT_IN_STEPS as usize - 1;

/// How far one slow step can raise the time of a plain one, since the process may have been descheduled.
const PLAIN_STEP_DRIFT: f64 = 1.05;

/// Sizes chunks from the times of earlier steps. It reads no clock.
#[derive(Debug, Default)]
pub(super) struct Pace {
    /// The time of the last step, and its prompt tokens.
    last_step: Duration,
    last_chunk: usize,
    /// The fewest nodes of any step without a prompt, and the time of each. A plain step takes at least that.
    smallest_step: Option<(usize, Duration)>,
}

impl Pace {
    /// The most prompt tokens for a step that this many running `answers` wait for.
    pub(super) fn chunk(&self, answers: usize) -> usize {
        if answers == 0 || self.last_step.is_zero() {
            return LARGEST_CHUNK;
        }
        let plain_step = self.smallest_step.map_or(Duration::ZERO, |(_, time)| time);
        let aim = LONGEST_WAIT.max(plain_step * LONGEST_WAIT_IN_STEPS).mul_f64(AIM);
        let room = aim.div_duration_f64(self.last_step);
        // Each token is taken to cost its share of the whole last step, which errs on the side of the answers.
        let chunk = if self.last_chunk == 0 { room - 1.0 } else { room * self.last_chunk as f64 };
        // A large batch may use up the wait by itself, and must not starve prompts then.
        (chunk as usize).max(SMALLEST_CHUNK).max(answers).min(LARGEST_CHUNK)
    }

    /// Learns that a step of `nodes` took `time`, of which `chunk` were prompt tokens.
    pub(super) fn observe(&mut self, time: Duration, nodes: usize, chunk: usize) {
        if nodes == 0 {
            return;
        }
        (self.last_step, self.last_chunk) = (time, chunk);
        let each = time.div_f64(nodes as f64);
        self.smallest_step = match self.smallest_step {
            known if chunk > 0 => known,
            Some((fewest, known)) if nodes > fewest => Some((fewest, known)),
            Some((fewest, known)) if nodes == fewest => Some((fewest, each.min(known.mul_f64(PLAIN_STEP_DRIFT)))),
            _ => Some((nodes, each)),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;

    #[test]
    fn a_long_prompt_uses_most_of_the_longest_wait_and_no_more() {
        // Milliseconds for a plain step, and for one more node: a GPU, small and large models on a CPU, the worst case.
        for (plain, node) in [(8.0, 0.1), (24.0, 5.0), (63.0, 20.0), (400.0, 60.0), (100.0, 100.0)] {
            let (mut pace, mut rng, limit) = (Pace::default(), Rng::new(1), f64::max(250.0, 5.0 * plain));
            let mut step = |pace: &mut Pace, chunk: usize, position: usize| {
                // Attention doubles the cost of a node along the prompt, but none costs more than a plain step.
                let each = f64::min(plain, node * (1.0 + position as f64 / 4000.0));
                let millis = (plain + each * chunk as f64) * (1.0 - 0.15 * rng.uniform());
                pace.observe(Duration::from_secs_f64(millis / 1000.0), 1 + chunk, chunk);
                millis
            };
            step(&mut pace, 0, 0);
            let (mut position, mut waits) = (0, Vec::new());
            while position < 4000 {
                let chunk = pace.chunk(1);
                waits.push(step(&mut pace, chunk, position));
                position += chunk;
            }
            assert!(waits.iter().all(|&wait| wait <= limit), "{plain} {node}: {waits:?}");
            let mean = waits.iter().sum::<f64>() / waits.len() as f64;
            assert!(mean > limit / 2.0 || pace.chunk(1) == LARGEST_CHUNK, "{plain} {node}: {mean}");
            assert_eq!(pace.chunk(0), LARGEST_CHUNK);
        }
    }

    #[test]
    fn a_prompt_gets_its_share_of_a_batch_that_is_slow_by_itself() {
        let mut pace = Pace::default();
        pace.observe(Duration::from_secs(2), 64, 0);
        assert_eq!(pace.chunk(64), 64);
    }
}
