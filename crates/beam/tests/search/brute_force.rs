//! With a beam for every sequence, the search is a plain enumeration.

use decode_beam::{BeamOptions, ClosedSet, EarlyStopping};
use decode_core::testing::HashLogits;
use decode_core::{Stopper, TokenId};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{PROMPT, run, search};

const VOCAB: TokenId = 3;
const LIMIT: usize = 4;
const ALL: usize = 81;

/// Every sequence with its score, best first.
fn enumerate(logits: &HashLogits, end_tokens: &[TokenId], exponent: f32, temperature: f32) -> Vec<(Vec<TokenId>, f64)> {
    let (mut open, mut ended) = (vec![(vec![], 0.0)], Vec::new());
    while let Some((tokens, total)) = open.pop() {
        if tokens.len() == LIMIT || tokens.last().is_some_and(|last| end_tokens.contains(last)) {
            let score = total / (tokens.len() as f64).powf(exponent.into());
            ended.push((tokens, score));
            continue;
        }
        let row = logits.row(&[&PROMPT, &tokens[..]].concat());
        let weights: Vec<_> = row.iter().map(|&logit| f64::from(logit / temperature).exp()).collect();
        for (token, weight) in (0..).zip(&weights) {
            open.push(([&tokens[..], &[token]].concat(), total + (weight / weights.iter().sum::<f64>()).ln()));
        }
    }
    ended.sort_by(|a, b| b.1.total_cmp(&a.1));
    ended
}

#[test]
fn exact_stopping_equals_brute_force() {
    for (seed, exponent) in (0..10).flat_map(|seed| [-1.0, 0.0, 1.0, 2.0].map(|exponent| (seed, exponent))) {
        let logits = HashLogits::new(seed, VOCAB as usize);
        let expected = enumerate(&logits, &[2], exponent, 1.0);
        for count in [1, 5] {
            let options = BeamOptions::new(ALL).results(count).length_penalty(exponent);
            let search = search(options.early_stopping(EarlyStopping::Exact), Stopper::new(LIMIT).end_tokens([2]));
            let found = run(logits.clone().model(), search);
            assert!(found.iter().map(|found| &found.tokens).eq(expected[..count].iter().map(|best| &best.0)));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_full_width_equals_brute_force_under_any_constraints(
        seed: u64,
        exponent in -1.0f32..2.0,
        temperature in prop_oneof![Just(1.0f32), 0.5f32..2.0],
        has_end: bool,
        required in vec(vec(vec(0..VOCAB, 1..3), 1..3), 0..3),
        set in prop::option::of(vec(vec(0..VOCAB - 1, 1..=LIMIT), 1..12)),
    ) {
        let logits = HashLogits::new(seed, VOCAB as usize);
        let end_tokens = Vec::from_iter(has_end.then_some(VOCAB - 1));
        // Without an end token, a closed set ends only where it allows nothing more, which is tested elsewhere.
        let set = set.filter(|_| has_end);
        let is_met = |tokens: &[TokenId]| {
            let has = |phrase: &Vec<TokenId>| tokens.windows(phrase.len()).any(|window| window == phrase);
            let body = tokens.strip_suffix(&end_tokens[..]).unwrap_or(tokens);
            required.iter().all(|any| any.iter().any(has)) && set.iter().all(|set| set.contains(&body.to_vec()))
        };
        let mut expected = enumerate(&logits, &end_tokens, exponent, temperature);
        expected.retain(|(tokens, _)| is_met(tokens));

        let options = BeamOptions::new(ALL).results(ALL).length_penalty(exponent).temperature(temperature);
        let options = required.iter().fold(options, |options, any| options.require_any(any));
        let mut search = search(options, Stopper::new(LIMIT).end_tokens(end_tokens.clone()));
        if let Some(set) = &set {
            search = search.constraint(ClosedSet::new(set).unwrap());
        }
        let found = match decode_core::Decoder::new(logits.model()).generate(&PROMPT, search) {
            Err(decode_core::Error::DeadEnd { .. }) => Vec::new(),
            output => output.unwrap().sequences,
        };
        prop_assert!(found.iter().all(|found| found.constraint_unmet == expected.is_empty()));
        let met: Vec<_> = found.iter().filter(|found| !found.constraint_unmet).collect();
        prop_assert_eq!(met.len(), expected.len());
        for (found, (tokens, score)) in met.iter().zip(&expected) {
            prop_assert_eq!(&found.tokens, tokens);
            prop_assert!((f64::from(found.score) - score).abs() < 1e-4 * score.abs().max(1.0));
        }
    }
}
