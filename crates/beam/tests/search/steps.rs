use std::sync::Arc;
use std::time::Duration;

use decode_beam::{BeamOptions, BeamSearch, ClosedSet, ProcessorInput, TopLogits};
use decode_core::row::{LogSoftmax, Peaks};
use decode_core::testing::HashLogits;
use decode_core::{Constraint, FinishReason, Sequence, Stopper, TokenId, TokenTable};

use crate::{Ban, PROMPT, model, run, search, tokens};

/// Drives `search` as an engine would whose logits stay on a device.
fn run_on_top_logits(logits: &HashLogits, vocab_size: usize, mut search: BeamSearch) -> Vec<Sequence> {
    let mut paths = vec![PROMPT.to_vec()];
    search.begin(&PROMPT, vocab_size).unwrap();
    while !search.is_finished() {
        let reduce = |path: &Vec<TokenId>| {
            let (row, mut best) = (logits.row(path), Vec::new());
            Peaks::default().scan(&row).top_k(search.top_count(), &mut best);
            best.reverse();
            (best, LogSoftmax::new(&row).log_sum_exp())
        };
        let reduced: Vec<_> = paths.iter().map(reduce).collect();
        let rows: Vec<_> = reduced.iter().map(|(best, log_sum_exp)| TopLogits::new(best, *log_sum_exp)).collect();
        let beams = search.step_top(&rows).unwrap();
        paths = beams.iter().map(|beam| [&paths[beam.parent][..], &[beam.token]].concat()).collect();
    }
    search.results()
}

#[test]
fn top_logits_give_what_whole_rows_give() {
    for (seed, options) in (0..20).flat_map(|seed| {
        let diverse = BeamOptions::new(6).groups(3).diversity_penalty(2.0);
        [BeamOptions::new(6), diverse].map(|options| (seed, options.results(6)))
    }) {
        let logits = HashLogits::new(seed, 40).bias(1, 2.0).bias(2, 2.0);
        let search = || search(options.clone(), Stopper::new(8).end_tokens([1, 2]));
        let (whole, top) = (run(logits.clone().model(), search()), run_on_top_logits(&logits, 40, search()));
        assert_eq!(tokens(&whole), tokens(&top));
        let numbers = |found: &[Sequence]| found.iter().flat_map(|s| [&s.logprobs[..], &[s.score]].concat()).collect();
        let (whole, top): (Vec<_>, Vec<_>) = (numbers(&whole), numbers(&top));
        assert!(whole.iter().zip(top).all(|(whole, top)| (whole - top).abs() < 1e-5));
    }
}

#[test]
fn a_step_keeps_what_a_full_sort_keeps() {
    // Few distinct values make ties common, and a wide row makes the search prune.
    for (width, levels) in [(3, 0.5), (3, 1e4), (100, 2.0), (100, 1e4)] {
        let logits = HashLogits::new(7, 700);
        let mut search = search(BeamOptions::new(width), Stopper::new(9));
        search.begin(&[], 700).unwrap();
        let mut totals = vec![0.0f64];
        for step in 0..3 {
            let row = |beam| logits.row(&[step, beam]).iter().map(|logit| (logit * levels).round() / levels).collect();
            let mut rows: Vec<Vec<f32>> = (0..totals.len() as u32).map(row).collect();
            let mut all = Vec::new();
            for (parent, row) in rows.iter().enumerate() {
                let softmax = LogSoftmax::new(row);
                all.extend(
                    (0..).zip(row).map(|(id, &logit)| (totals[parent] + f64::from(softmax.of(logit)), parent, id)),
                );
            }
            all.sort_by(|a, b| b.0.total_cmp(&a.0));
            let beams = search.step(&mut rows).unwrap().iter().map(|beam| (beam.parent, beam.token));
            assert!(beams.eq(all[..width].iter().map(|&(_, parent, token)| (parent, token))));
            totals = all[..width].iter().map(|best| best.0).collect();
        }
    }
}

#[test]
fn a_ban_on_logits_renormalises_and_logprobs_stay_the_models() {
    for (input, probability) in [(ProcessorInput::LogProbs, 0.25f32), (ProcessorInput::Logits, 0.5)] {
        let search = search(BeamOptions::new(2).processor_input(input), Stopper::new(1)).processor(Ban(0));
        let found = &run(model(3, |_| vec![2.0f32.ln(), 0.0, 0.0]), search)[0];
        assert_eq!(found.tokens, [1]);
        assert!((found.score - probability.ln()).abs() < 1e-5 && (found.logprobs[0] - 0.25f32.ln()).abs() < 1e-5);
    }
}

#[test]
fn nan_infinity_and_a_tiny_temperature_give_finite_scores() {
    let options = BeamOptions::new(4).results(4);
    for (row, temperature, expected) in [
        ([1.0, f32::NAN, 3.0], 1.0, &[[2], [0]][..]),
        ([1.0, f32::NAN, 3.0], 1e-45, &[[2]]),
        ([f32::INFINITY, 1.0, f32::INFINITY], 1.0, &[[0], [2]]),
        ([f32::INFINITY, 1.0, f32::INFINITY], 2.0, &[[0], [2]]),
    ] {
        let found = run(model(3, |_| row.to_vec()), search(options.clone().temperature(temperature), Stopper::new(1)));
        assert_eq!(tokens(&found), expected);
        assert!(found.iter().all(|found| found.score.is_finite()));
    }
}

#[test]
fn progress_shows_the_leader_and_the_time_limit_returns_it() {
    let pieces: Arc<TokenTable> = Arc::new(["a", "b"].into_iter().collect());
    let stopper = Stopper::new(99).max_time(Duration::from_secs(2)).text(pieces);
    let mut search = search(BeamOptions::new(2).results(2), stopper);
    search.begin(&[], 2).unwrap();
    for (step, text) in [(1, "b"), (2, "bb")] {
        search.step(&mut vec![[0.0, 1.0]; step]).unwrap();
        let leader = search.leader().unwrap();
        assert_eq!((search.steps(), &*leader.text, leader.finish_reason), (step, text, None));
        search.check_time(Duration::from_secs(step as u64));
    }
    assert!(search.is_finished());
    let results: Vec<_> = search.results().into_iter().map(|found| (found.text, found.finish_reason)).collect();
    assert_eq!(results, [("bb".into(), Some(FinishReason::Time)), ("ba".into(), Some(FinishReason::Time))]);
}

#[test]
fn no_room_for_tokens_gives_one_empty_sequence() {
    let found = run(model(2, |_| unreachable!()), search(BeamOptions::new(3).results(3), Stopper::new(0)));
    assert_eq!((tokens(&found), found[0].score), (vec![&[][..]], 0.0));
}

#[test]
fn groups_that_agree_share_their_rows() {
    let mut search = search(BeamOptions::new(6).groups(3), Stopper::new(9));
    search.begin(&[], 4).unwrap();
    assert_eq!(search.step(&mut [[0.0, 1.0, 2.0, 3.0]]).unwrap().len(), 2);
}

#[test]
fn a_closed_set_forces_tokens_up_to_the_next_choice() {
    let (mut set, mut forced) = (ClosedSet::new([&[1, 2][..], &[1, 2, 3, 4, 5]]).unwrap(), Vec::new());
    set.forced(&mut forced).unwrap();
    assert_eq!(forced, [1, 2]);
    [1, 2, 3].into_iter().for_each(|token| set.advance(token).unwrap());
    set.forced(&mut forced).unwrap();
    assert_eq!(forced, [1, 2, 4, 5]);
}

#[test]
fn a_rule_of_the_callers_ends_a_sequence_as_an_end_token_does() {
    for seed in 0..20 {
        let logits = HashLogits::new(seed, 12).bias(3, 1.5);
        let options = BeamOptions::new(4).results(4);
        let by_token = run(logits.clone().model(), search(options.clone(), Stopper::new(8).end_tokens([3])));
        let ruled = search(options, Stopper::new(8)).ends_when(|tokens| Ok(tokens.ends_with(&[3])));
        let by_rule = run(logits.model(), ruled);
        // At the length limit the rule is not asked, and every candidate ends anyway.
        assert_eq!(tokens(&by_rule), tokens(&by_token));
        for sequence in by_rule.iter().filter(|sequence| sequence.tokens.len() < 8) {
            assert_eq!(sequence.finish_reason, Some(FinishReason::Complete));
        }
    }
}
