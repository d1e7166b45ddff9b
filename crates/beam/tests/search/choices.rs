//! Ranking choices, against decoding each one alone.

use std::sync::Arc;
use std::time::Duration;

use decode_beam::{Choices, ClosedSet, Error};
use decode_core::testing::{HashLogits, Recorder, finish_all};
use decode_core::{
    Decoder, FinishReason, FnModel, Greedy, Limits, Logprobs, Model, Node, Plain, Prompt, Scheduler, Sequence, Start,
    Step, Stopper, Strategy, TokenId, TokenTable,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{PROMPT, model, tokens};

const PIECES: [&str; 6] = ["U", "V", "a", "b", "ab", "."];

fn stopper(max_new_tokens: usize, end_count: TokenId) -> Stopper {
    Stopper::new(max_new_tokens).end_tokens(0..end_count).text(Arc::new(PIECES.into_iter().collect::<TokenTable>()))
}

fn hash_model(seed: u64, limits: Limits) -> Recorder<impl Model> {
    let logits = HashLogits::new(seed, PIECES.len());
    Recorder::new(FnModel::with_limits(limits, move |tokens| Ok(logits.row(tokens))))
}

/// A limit that is tight, or none.
fn limit() -> impl proptest::strategy::Strategy<Value = usize> {
    prop_oneof![1usize..5, Just(usize::MAX)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_choice_comes_back_as_greedy_decoding_held_to_it_gives_it(
        choices in vec(vec(2u32..6, 1..6), 1..12),
        (seed, max_new_tokens, end_count, top) in (any::<u64>(), 0usize..9, 0u32..3, 0usize..3),
        stops in select(vec![vec![], vec![], vec!["b."], vec!["ab"]]),
        (room, tips, rows_per_call, rows_per_step) in (limit(), limit(), limit(), limit()),
    ) {
        let limits = Limits::new(PIECES.len()).capacity(room.saturating_add(3)).tips(tips);
        let limits = limits.rows_per_call(rows_per_call).rows_per_step(rows_per_step);
        let stopper = stopper(max_new_tokens, end_count).stop_strings(stops).unwrap();
        let logprobs = Logprobs::default().top(top);
        let mut decoder = Decoder::new(hash_model(seed, limits));

        let mut expected: Vec<Sequence> = Vec::new();
        for choice in &choices {
            let plain = Plain::new(Greedy, stopper.clone()).constraint(ClosedSet::new([choice]).unwrap());
            expected.extend(decoder.generate(&[2, 3], plain.logprobs(logprobs)).unwrap().sequences);
        }
        expected.sort_by(|a, b| b.score.total_cmp(&a.score));
        let ranked = decoder.generate(&[2, 3], Choices::new(&choices, stopper).unwrap().logprobs(logprobs)).unwrap();
        prop_assert_eq!(ranked.sequences, expected);
    }
}

#[test]
fn one_call_after_the_prompts_evaluates_each_shared_prefix_once() {
    let choices = [&[2, 3, 4][..], &[5], &[2, 3], &[2, 3, 5], &[2, 3]];
    for (end_count, nodes) in [(1, 5), (0, 2)] {
        let mut decoder = Decoder::new(hash_model(0, Limits::new(PIECES.len())));
        let output = decoder.generate(&[2, 2, 2], Choices::new(choices, stopper(9, end_count)).unwrap()).unwrap();
        assert_eq!((output.sequences.len(), decoder.model().calls()), (5, &[3, nodes][..]));
    }
}

#[test]
fn requests_that_share_a_small_cache_each_get_what_they_get_alone() {
    let choices: Vec<_> = (0..64).map(|index| [2 + index % 4, 2 + index / 4 % 4, 2 + index / 16]).collect();
    let strategy = || Choices::new(&choices, stopper(9, 1)).unwrap();
    let mut decoder = Decoder::new(hash_model(0, Limits::new(PIECES.len()).capacity(20).tips(4)));
    let alone = [2, 3].map(|prompt| decoder.generate(&[prompt], strategy()).unwrap().sequences);
    let mut scheduler = Scheduler::new(decoder);
    for prompt in [2, 3] {
        scheduler.submit(Prompt::new([prompt]), strategy()).unwrap();
    }
    let together: Vec<_> = finish_all(&mut scheduler).into_iter().map(|output| output.unwrap().sequences).collect();
    assert_eq!(together, alone);
}

#[test]
fn an_empty_choice_is_just_its_end() {
    let ranked = |stopper| {
        let choices = Choices::new([&[2][..], &[]], stopper).unwrap();
        Decoder::new(model(3, |_| vec![0.0, 1.0, 0.0])).generate(&PROMPT, choices).unwrap().sequences
    };
    assert_eq!(tokens(&ranked(Stopper::new(9).end_tokens([0, 1]))), [&[1][..], &[2, 1]]);
    let unended = &ranked(Stopper::new(9))[0];
    assert_eq!((unended.tokens.len(), unended.finish_reason), (0, Some(FinishReason::Complete)));
}

#[test]
fn processed_log_probabilities_are_those_of_forced_tokens_in_the_models_order() {
    let choices =
        Choices::new([[0], [1]], Stopper::new(9)).unwrap().logprobs(Logprobs::default().top(2).processed(true));
    let ranked = Decoder::new(model(2, |_| vec![0.0, 1.0])).generate(&PROMPT, choices).unwrap().sequences;
    assert_eq!(tokens(&ranked), [[1], [0]]);
    assert_eq!((ranked[1].score, &ranked[1].logprobs[..]), (0.0, &[0.0][..]));
    assert_eq!(ranked[1].top_logprobs, [[(0, 0.0)]]);
}

#[test]
fn cancelling_or_running_out_of_time_puts_the_unfinished_choices_last() {
    for reason in [FinishReason::Cancelled, FinishReason::Time] {
        let stopper = stopper(9, 0).max_time(Duration::from_secs(1)).stop_strings(["a."]).unwrap();
        let mut choices = Choices::new([&[2, 3][..], &[3]], stopper).unwrap();
        choices.start(Start::new(&PROMPT, Node::new(0, None), Limits::new(6))).unwrap();
        let mut rows = [[0.0, 0.0, 5.0, 0.0, 0.0, 0.0]];
        let mut step = Step::new(&mut rows);
        step.elapsed = Duration::from_secs(u64::from(reason == FinishReason::Time));
        choices.advance(step).unwrap();
        if reason == FinishReason::Cancelled {
            choices.cancel();
        }
        assert!(choices.nodes().is_empty());
        let ranked = choices.finish().unwrap().sequences;
        let ranked: Vec<_> = ranked.iter().map(|s| (&*s.text, s.finish_reason, s.constraint_unmet)).collect();
        assert_eq!(ranked, [("b", Some(FinishReason::Complete), false), ("a", Some(reason), true)]);
    }
}

#[test]
fn bad_choices_and_rows_are_errors() {
    assert!(matches!(Choices::new([[0]; 0], stopper(9, 1)), Err(Error::NoChoices)));
    assert!(matches!(Choices::new([[2], [0]], stopper(9, 1)), Err(Error::EndTokenInChoice { index: 1, token: 0 })));
    let outcome = |choice: TokenId, logit: f32| {
        Decoder::new(model(6, move |_| vec![logit; 6])).generate(&PROMPT, Choices::new([[choice]], stopper(9, 1))?)
    };
    assert!(matches!(outcome(6, 0.0), Err(decode_core::Error::UnknownToken { token: 6, .. })));
    for logit in [f32::NAN, f32::NEG_INFINITY] {
        assert!(matches!(outcome(2, logit), Err(decode_core::Error::NothingToPick)));
    }
}
