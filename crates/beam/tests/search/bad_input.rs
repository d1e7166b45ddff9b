use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use decode_beam::{BeamOptions, BeamSearch, ClosedSet, Error, MAX_BEAMS, TopLogits};
use decode_core::testing::HashLogits;
use decode_core::{Decoder, FnModel, Limits, Stopper, Strategy, TokenId};

use crate::{Ban, search};

fn assert_says<T: std::fmt::Debug>(outcome: Result<T, impl ToString>, cause: &str) {
    let message = outcome.expect_err(cause).to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn options_are_checked_when_the_search_is_built() {
    let four = || BeamOptions::new(4);
    for (options, cause) in [
        (BeamOptions::new(0), "number of beams is 0"),
        (BeamOptions::new(MAX_BEAMS + 1), "limit of 4096"),
        (BeamOptions::new(usize::MAX).require([1]), "limit of 4096"),
        (four().groups(3), "into 3 equal groups"),
        (four().groups(0), "into 0 equal groups"),
        (four().results(5), "cannot return 5"),
        (four().results(0), "cannot return 0"),
        (four().length_penalty(f32::NAN), "length penalty is NaN"),
        (four().temperature(0.0), "above 0"),
        (four().groups(2).diversity_penalty(-1.0), "at least 0"),
        (four().diversity_penalty(1.0), "one group"),
        (four().require([1]).require([]), "phrase 1 is empty"),
        (four().require_any([[1]; 0]), "phrase 0 is empty"),
        (four().require([1; 1025]), "1025 tokens"),
        (four().require([1; 1024]), "make 4100"),
    ] {
        assert_says(BeamSearch::new(options, Stopper::new(9)), cause);
    }
    assert_says(ClosedSet::new([[1]; 0]), "no sequences");
    assert_says(ClosedSet::new([&[1][..], &[]]), "sequence 1");
}

#[test]
fn what_the_model_cannot_take_is_refused_before_it_runs() {
    let (limits, stopper) = (Limits::new(8), || Stopper::new(9));
    let four = || BeamOptions::new(4);
    for (limits, search, cause) in [
        (limits.tips(3), search(four(), stopper()), "4 beams and the model has room for 3"),
        (limits.capacity(4), search(four(), stopper()), "room for 3"),
        (limits.tips(8), search(four().require([1, 2]), stopper()), "12 beams"),
        (limits, search(four().require_any([[1], [8]]), stopper()), "phrase 0 has token id 8"),
        (limits, search(four(), stopper().end_tokens([9])), "token id 9"),
        (limits, search(four(), stopper()).constraint(ClosedSet::new([[1, 10]]).unwrap()), "token id 10"),
    ] {
        assert_says(Decoder::new(FnModel::with_limits(limits, |_| unreachable!())).generate(&[0], search), cause);
    }
}

#[test]
fn steps_out_of_turn_or_of_the_wrong_shape_are_refused() {
    let mut search = search(BeamOptions::new(2), Stopper::new(9));
    assert!(matches!(search.step(&mut [[0.0; 3]]), Err(Error::Core(decode_core::Error::NotBegun))));
    search.begin(&[], 3).unwrap();
    assert!(matches!(search.begin(&[], 3), Err(Error::Core(decode_core::Error::AlreadyBegun))));
    assert_says(search.step(&mut [[0.0; 3]; 2]), "expected 1 rows");
    assert_says(search.step_top(&[TopLogits::new(&[(3, 0.0)], 0.0)]), "token id 3");
    assert_says(search.step_top(&[TopLogits::new(&[(1, 0.0), (1, 0.0)], 0.0)]), "token 1 twice");
    assert_says(search.step_top(&[TopLogits::new(&[(1, 0.0)], f32::NAN)]), "is NaN");
    assert_eq!(search.step(&mut [[0.0; 3]]).unwrap().len(), 2);
    assert_says(search.step(&mut [[0.0; 4]; 2]), "a row has 3");
    search.cancel();
    assert_says(search.step(&mut [[0.0; 3]; 2]), "finished");
}

#[test]
fn top_logits_cannot_take_a_temperature() {
    let mut search = search(BeamOptions::new(2).temperature(2.0), Stopper::new(9));
    search.begin(&[], 3).unwrap();
    assert_says(search.step_top(&[TopLogits::new(&[(1, 0.0)], 0.0)]), "a temperature needs whole rows");
}

#[test]
fn rows_with_nothing_to_pick_are_an_error() {
    for temperature in [1.0, 0.5] {
        let mut search = search(BeamOptions::new(2).temperature(temperature), Stopper::new(9)).processor(Ban(0));
        search.begin(&[], 3).unwrap();
        let outcome = search.step(&mut [[0.0, f32::NAN, f32::NEG_INFINITY]]);
        assert!(matches!(outcome, Err(Error::Core(decode_core::Error::NothingToPick))));
    }
}

#[test]
fn an_error_leaves_the_search_as_it_was() {
    let rows = |step: usize, count: usize| -> Vec<_> {
        (0..count).map(|beam| HashLogits::new(step as u64, 6).row(&[beam as TokenId])).collect()
    };
    for options in
        [BeamOptions::new(4), BeamOptions::new(4).groups(2).diversity_penalty(0.5), BeamOptions::new(4).sample(1)]
    {
        // The rule fails at this many more questions, which is in the middle of a step for most.
        let countdown = Arc::new(AtomicIsize::new(-1));
        let new = |countdown: Arc<AtomicIsize>| {
            let rule = move |_: &[TokenId]| match countdown.fetch_sub(1, Ordering::Relaxed) {
                0 => Err(decode_core::Error::other("the rule failed")),
                _ => Ok(false),
            };
            let mut search = search(options.clone().results(4), Stopper::new(6).end_tokens([0])).ends_when(rule);
            search.begin(&[], 6).unwrap();
            search
        };
        let (mut calm, mut troubled, mut count) = (new(Arc::new(AtomicIsize::new(-1))), new(countdown.clone()), 1);
        while !calm.is_finished() {
            let step = calm.steps();
            assert_says(troubled.step(&mut vec![[0.0; 7]; count]), "a row has 6");
            if step == 0 {
                assert_says(troubled.step(&mut [[f32::NAN; 6]]), "no token can be picked");
            }
            if step < 5 {
                countdown.store(1, Ordering::Relaxed);
                assert_says(troubled.step(&mut rows(step + 9, count)), "the rule failed");
            }
            let beams = calm.step(&mut rows(step, count)).unwrap();
            assert_eq!(troubled.step(&mut rows(step, count)).unwrap(), beams);
            count = beams.len();
        }
        assert_eq!(troubled.results(), calm.results());
    }
}
