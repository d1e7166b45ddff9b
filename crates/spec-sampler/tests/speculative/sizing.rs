use std::time::Duration;

use decode_core::{Draft, Rng};
use spec_sampler::{AcceptRates, DraftSizer, Simulator};

use crate::support::{fixed, greedy, knowing, logits, run};

/// A made-up machine with noisy timings, and a drafter of chains that claims 0.8 for each token.
struct ChainWorld {
    sizer: DraftSizer,
    rng: Rng,
}

impl ChainWorld {
    fn new(seed: u64) -> Self {
        Self { sizer: DraftSizer::adaptive(), rng: Rng::new(seed) }
    }

    /// The mean draft size over `steps`, and the speed-up over plain decoding.
    fn run(&mut self, steps: usize, truth: f64, cost: impl Fn(usize) -> f64) -> (f64, f64) {
        let (mut nodes, mut made, mut spent) = (0, 0, 0.0);
        for _ in 0..steps {
            let (limits, mut offer, mut draft) = (self.sizer.limits(1), Draft::new(0), Draft::default());
            for parent in 0..limits.nodes {
                offer.push(1, parent, 0.8f32.powi(parent as i32 + 1)).unwrap();
            }
            self.sizer.trim(&offer, limits, 1, &mut draft).unwrap();
            let right = std::iter::repeat_with(|| self.rng.uniform()).take_while(|&draw| draw < truth).take(99).count();
            let tokens: Vec<_> = (0..=right.min(draft.guesses())).map(|depth| u32::from(depth < right)).collect();
            let noise = if self.rng.uniform() < 0.03 { 3.0 } else { 0.92 + 0.16 * self.rng.uniform() };
            self.sizer
                .observe_call(draft.guesses() + 1, Duration::from_secs_f64(0.03 * cost(draft.guesses() + 1) * noise));
            self.sizer.observe_draft(&offer, Duration::from_micros(5), &tokens);
            (nodes, made, spent) = (nodes + draft.guesses(), made + tokens.len(), spent + cost(draft.guesses() + 1));
        }
        (nodes as f64 / steps as f64, made as f64 / spent * cost(1))
    }
}

#[test]
fn drafting_stops_while_it_does_not_pay_and_starts_again_when_it_does() {
    let stats = run(logits().model(), fixed(greedy(200), knowing(|_| true), 4)).stats.drafts.unwrap();
    assert!(stats.drafted() > 750 && stats.accepted() == 0 && stats.accept_rates() == [0.0]);

    let (mut world, cost) = (ChainWorld::new(1), |nodes| 0.9 + 0.1 * nodes as f64);
    world.run(100, 0.0, cost);
    assert!(world.run(100, 0.0, cost).0 < 0.2);
    world.run(80, 0.9, cost);
    assert!(world.run(50, 0.9, cost).0 > 3.0);
}

#[test]
fn the_size_comes_close_to_the_best_for_any_cost_curve() {
    let curves: [fn(usize) -> f64; 5] = [
        |_| 1.0,
        |nodes| nodes as f64,
        |nodes| 0.7 + 0.3 * nodes as f64,
        |nodes| nodes.div_ceil(6) as f64,
        |nodes| if nodes == 1 { 1.0 } else { 2.0 + 0.02 * nodes as f64 },
    ];
    for (index, cost) in curves.into_iter().enumerate() {
        for truth in [0.3f64, 0.8] {
            let speedup = |nodes: usize| (1.0 - truth.powi(nodes as i32)) / (1.0 - truth) / cost(nodes);
            let best = (1..=32).map(speedup).fold(0.0, f64::max);
            let got = (0..6).map(|seed| ChainWorld::new(seed).run(500, truth, cost).1).sum::<f64>() / 6.0;
            assert!(got > 0.9 * best, "curve {index} at {truth}: {got} of {best}");
        }
    }
}

#[test]
fn a_slow_spell_is_not_blamed_on_the_draft() {
    let mut world = ChainWorld::new(1);
    let (before, _) = world.run(200, 0.8, |nodes| 0.95 + 0.05 * nodes as f64);
    world.run(50, 0.8, |nodes| 1.9 + 0.1 * nodes as f64);
    assert!(world.run(100, 0.8, |nodes| 1.9 + 0.1 * nodes as f64).0 > 0.6 * before);
}

#[test]
fn the_simulator_predicts_a_real_run_from_its_rates() {
    let wrong = |at: usize| (at * at / 7).is_multiple_of(4);
    let tokens_per_step = [2, 8].map(|size| {
        let stats = run(logits().model(), fixed(greedy(400), knowing(wrong), size)).stats.drafts.unwrap();
        // The same trace, counted without a model: position 1 comes with the prompt, and 400 is the last.
        let (mut at, mut steps) = (2, 0);
        while at <= 400 {
            (at, steps) = (at + 1 + (at..400).take(size).take_while(|&at| !wrong(at)).count(), steps + 1);
        }
        assert_eq!((stats.steps(), stats.accepted()), (steps, 399 - steps));

        let (real, rates) = (399.0 / steps as f64, AcceptRates::new(stats.advance_rates(), size).unwrap());
        assert!((rates.expected_tokens_per_step() - real).abs() < 1e-9);
        let mut simulator = Simulator::new(rates, 1);
        let simulated = (0..20_000).map(|_| simulator.step(99)).sum::<usize>() as f64 / 20_000.0;
        assert!((simulated / real - 1.0).abs() < 0.02);
        real
    });
    assert!(tokens_per_step[1] > tokens_per_step[0] + 0.2, "{tokens_per_step:?}");

    let short = run(logits().model(), fixed(greedy(8), knowing(|_| false), 4)).stats.drafts.unwrap();
    assert_eq!((short.accept_rates(), short.draft_rates()), (vec![1.0; 4], vec![1.0, 0.5, 1.0, 1.0]));
}
