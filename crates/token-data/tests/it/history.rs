//! The history-based stages against their rules, written out slowly.

use proptest::collection::vec;
use proptest::prelude::*;
use token_data::{Dry, History, Penalties, Processor, Processors, Stage, TokenId};

use crate::common::{BAN, chain, listed, proptest_config};

fn processed(stages: impl IntoIterator<Item = Stage>, history: History<'_>) -> [f32; 4] {
    let mut row = [0.0; 4];
    Processors::new(stages).unwrap().process(history, &mut row).unwrap();
    row
}

fn slow_dry(window: &[TokenId], allowed: usize, breakers: &[Vec<TokenId>], token: TokenId) -> f32 {
    let found = (0..window.len()).flat_map(|start| {
        breakers.iter().filter(move |breaker| window[start..].starts_with(breaker)).map(move |b| (start, b.len()))
    });
    let cap = found.max().map_or(window.len(), |(start, length)| window.len() - start - length);
    let run_before = |at: usize| (0..=at).rev().find(|&run| window.ends_with(&window[at - run..at])).unwrap();
    let longest = (1..window.len()).filter(|&at| window[at] == token).map(|at| run_before(at).min(cap)).max();
    match longest.and_then(|longest| longest.checked_sub(allowed)) {
        Some(excess) if !breakers.contains(&vec![token]) => -(2f32.powi(excess as i32)),
        _ => 0.0,
    }
}

proptest! {
    #![proptest_config(proptest_config(300))]

    #[test]
    fn dry_follows_its_rule(
        tokens in vec(0u32..3, 0..40),
        last_n in 1usize..50,
        allowed in 0usize..4,
        breakers in vec(vec(0u32..4, 1..4), 0..3),
    ) {
        let dry = Dry::new(1.0).base(2.0).allowed_length(allowed).last_n(last_n).breakers(breakers.clone());
        let window = &tokens[tokens.len().saturating_sub(last_n)..];
        let expected = [0, 1, 2, 3].map(|token| slow_dry(window, allowed, &breakers, token));
        prop_assert_eq!(processed([Stage::dry(dry)], History::new(&tokens, 0)), expected);
    }

    #[test]
    fn no_repeat_ngram_follows_its_rule(tokens in vec(0u32..4, 0..20), n in 1usize..5) {
        let completes = |token| tokens.windows(n).any(|gram| gram[n - 1] == token && tokens.ends_with(&gram[..n - 1]));
        let expected = [0, 1, 2, 3].map(|token| if completes(token) { BAN } else { 0.0 });
        prop_assert_eq!(processed([Stage::no_repeat_ngram(n)], History::new(&tokens, 3)), expected);
    }
}

#[test]
fn a_bad_word_that_is_just_an_end_token_is_ignored() {
    let stage = Stage::bad_words([vec![0], vec![1], vec![3, 2], vec![2, 3]], [1, 2]);
    assert_eq!(processed([stage], History::new(&[3], 1)), [BAN, 0.0, BAN, 0.0]);
}

#[test]
fn a_bias_listed_twice_adds_up() {
    assert_eq!(processed([Stage::logit_bias([(1, 1.0), (1, 0.5)])], History::default()), [0.0, 1.5, 0.0, 0.0]);
}

#[test]
fn a_chain_that_forgets_old_tokens_agrees_with_processors_that_see_them_all() {
    let stages = [
        Stage::penalties(Penalties::new().last_n(7).frequency(0.1).count_prompt(false)),
        Stage::dry(Dry::new(0.1).base(1.1).last_n(20)),
        Stage::min_new_tokens(30, [3]),
        Stage::min_length(100, [2]),
        Stage::begin_suppress_tokens([1]),
        Stage::sequence_bias([([0, 1, 0], 1.0)]),
    ];
    let mut tokens = [0, 1, 2].repeat(20);
    let mut forgetful = chain(stages.clone());
    forgetful.start(&tokens);
    for _ in 0..1200 {
        let row = processed(stages.clone(), History::new(&tokens, 60));
        assert_eq!(listed(&mut forgetful, &[0.0; 4]), listed(&mut chain([]), &row));
        tokens.push(forgetful.sample(&[0.0; 4]).unwrap());
        forgetful.commit(tokens[tokens.len() - 1]);
    }
}
