//! Beam sampling. `xtask/tests/workspace/beam.rs` compares it with transformers, draw for draw.

use std::sync::Arc;

use decode_beam::{BeamOptions, BeamSearch, ClosedSet, EarlyStopping, Error, TopLogits};
use decode_core::testing::HashLogits;
use decode_core::{History, Processor, Stopper, TokenTable};

use crate::{PROMPT, model, run, search, tokens};

/// Every way to draw `count` candidates without replacement: the set drawn, as bits, and the chance of that way.
fn possible_draws(weights: &[f64], count: usize) -> Vec<(u32, f64)> {
    let mut sets = vec![(0u32, 1.0)];
    for _ in 0..count {
        let mut grown = Vec::new();
        for (set, chance) in sets {
            let left = || (0..weights.len()).filter(|index| set >> index & 1 == 0);
            let mass: f64 = left().map(|index| weights[index]).sum();
            grown.extend(left().map(|index| (set | 1 << index, chance * weights[index] / mass)));
        }
        sets = grown;
    }
    sets
}

#[test]
fn a_step_keeps_the_best_of_candidates_drawn_without_replacement() {
    const RUNS: usize = 4000;
    // After two steps the candidates are the pairs of a first token, 0 or 1, and one of three second tokens.
    let (first, second) = ([0.6f32, 0.4, 0.0], [[0.5f32, 0.28, 0.22], [0.6, 0.3, 0.1]]);
    let weights: Vec<_> = (0..6).map(|pair| f64::from(first[pair / 3] * second[pair / 3][pair % 3])).collect();
    let mut expected = [0.0; 6];
    for (set, chance) in possible_draws(&weights, 4) {
        let mut drawn: Vec<_> = (0..6).filter(|pair| set >> pair & 1 == 1).collect();
        drawn.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
        drawn[..2].iter().for_each(|&pair| expected[pair] += chance);
    }

    let mut kept = [0.0; 6];
    for seed in 0..RUNS as u64 {
        let mut search = search(BeamOptions::new(2).sample(seed), Stopper::new(3));
        search.begin(&PROMPT, 3).unwrap();
        search.step(&mut [first.map(f32::ln)]).unwrap();
        for beam in search.step(&mut second.map(|row| row.map(f32::ln))).unwrap() {
            kept[3 * beam.parent + beam.token as usize] += 1.0 / RUNS as f64;
        }
    }
    for (kept, expected) in kept.into_iter().zip(expected) {
        let deviation = (expected * (1.0 - expected) / RUNS as f64).sqrt();
        assert!((kept - expected).abs() <= 4.0 * deviation, "{kept} is not {expected}");
    }
}

#[test]
fn a_seed_fixes_the_results_and_another_changes_them() {
    let found = |seed| run(HashLogits::new(1, 300).model(), search(BeamOptions::new(3).sample(seed), Stopper::new(6)));
    assert_eq!(found(7), found(7));
    assert_ne!(found(7), found(8));
}

#[test]
fn more_are_drawn_when_stop_strings_use_up_the_first_draws() {
    let pieces: TokenTable = (0..40).map(|id| if id < 38 { "." } else { "a" }).collect();
    let stopper = Stopper::new(5).text(Arc::new(pieces)).stop_strings(["."]).unwrap();
    let options = BeamOptions::new(2).sample(1).length_penalty(9.0).early_stopping(EarlyStopping::Exact);
    let mut search = search(options, stopper);
    search.begin(&PROMPT, 40).unwrap();
    let row: Vec<_> = (0..40).map(|id| if id < 38 { 9.0 } else { 0.0 }).collect();
    let mut live: Vec<_> = search.step(&mut [row]).unwrap().iter().map(|beam| beam.token).collect();
    live.sort_unstable();
    assert_eq!(live, [38, 39]);
}

/// Bans all but the best token.
struct KeepBest;

impl Processor for KeepBest {
    fn process(&mut self, _: History<'_>, row: &mut [f32]) -> decode_core::Result<()> {
        let best = decode_core::row::max(row);
        row.iter_mut().filter(|value| **value < best).for_each(|value| *value = f32::NEG_INFINITY);
        Ok(())
    }
}

#[test]
fn a_warper_sees_only_what_the_constraint_allows() {
    let search = search(BeamOptions::new(2).results(2).sample(0), Stopper::new(4));
    let search = search.warper(KeepBest).constraint(ClosedSet::new([[1], [2]]).unwrap());
    assert_eq!(tokens(&run(model(3, |_| vec![9.0, 1.0, 2.0]), search)), [[2]]);
}

#[test]
fn the_temperature_divides_the_log_probabilities_and_bans_nothing() {
    let found = |temperature| {
        let options = BeamOptions::new(2).results(2).sample(0).temperature(temperature);
        run(model(2, |_| vec![0.0, 0.0]), search(options, Stopper::new(1)))
    };
    assert!((found(0.5)[0].score - 2.0 * 0.5f32.ln()).abs() < 1e-6);
    assert_eq!(found(1e-45).len(), 2);
}

#[test]
fn what_sampling_cannot_do_is_refused() {
    for options in [BeamOptions::new(2).groups(2), BeamOptions::new(2).require([1])] {
        assert!(matches!(BeamSearch::new(options.sample(0), Stopper::new(2)), Err(Error::SamplingConflict { .. })));
    }
    let mut search = search(BeamOptions::new(2).sample(0), Stopper::new(2));
    search.begin(&PROMPT, 2).unwrap();
    assert!(matches!(search.step_top(&[TopLogits::new(&[(0, 0.0)], 0.0)]), Err(Error::NeedsWholeRows { .. })));
}
