//! The rules written out slowly, and random cases to hold against them.

use decode_core::TokenId;
use greedy_multi::{Block, Candidates};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{Case, Slots, Step, assert_slots};

/// The allowed tokens, best first, with their probabilities.
fn ranking(logits: &[f32], allowed: impl Fn(TokenId) -> bool) -> Vec<(TokenId, f32)> {
    let logit = |token: TokenId| f64::from(logits[token as usize]);
    let mut tokens: Vec<_> = (0..logits.len() as TokenId).filter(|&id| logit(id).is_finite() && allowed(id)).collect();
    tokens.sort_by(|&a, &b| logit(b).partial_cmp(&logit(a)).unwrap()); // Stable: the lower id wins a tie.
    let weight = |token| (logit(token) - logit(tokens[0])).exp();
    let total: f64 = tokens.iter().map(|&token| weight(token)).sum();
    tokens.iter().map(|&token| (token, (weight(token) / total) as f32)).collect()
}

fn fill_row(case: &Case, step: &Step, row: usize, first: bool, taken: &mut Vec<TokenId>, ended: &mut bool) -> Slots {
    let mut slots = Slots::new();
    while slots.len() < step.shape[1] && !*ended && taken.len() < case.max_tokens {
        let head = row * step.shape[1] + slots.len();
        let banned = |token| case.no_end_token && token == case.end_token || case.no_repeat && taken.contains(&token);
        let ranked = ranking(&step.logits[head * case.vocab_size..][..case.vocab_size], |token| !banned(token));
        let Some(&(token, confidence)) = ranked.first() else { break };
        taken.push(token);
        if case.loss_threshold.is_some_and(|limit| step.task_loss[head] <= limit) && !(first && slots.is_empty()) {
            slots.push((case.end_token, false, 0.0));
        } else {
            slots.push((token, true, confidence));
            *ended = token == case.end_token;
        }
    }
    slots
}

pub(crate) fn assert_blocks(case: &Case, blocks: &[Block]) {
    assert_eq!(blocks.len(), case.steps.len());
    let (mut taken, mut finished) = (case.prior.clone(), case.finished.clone());
    for (index, (step, block)) in case.steps.iter().zip(blocks).enumerate() {
        let first = case.first_token && index == 0;
        let fill = |row| fill_row(case, step, row, first, &mut taken[row], &mut finished[row]);
        let mut rows: Vec<_> = (0..case.prior.len()).map(fill).collect();
        let width = rows.iter().map(Vec::len).max().unwrap_or(0);
        for (slots, finished) in rows.iter_mut().zip(&mut finished) {
            slots.resize(width, (case.end_token, false, 0.0));
            *finished |= slots.iter().any(|&(_, valid, _)| !valid);
        }
        assert_slots(block, &rows, &format!("step {index}"));
        assert_eq!(block.rows().map(|row| row.is_finished()).collect::<Vec<_>>(), finished, "step {index}");
        let all_over = taken.iter().zip(&finished).all(|(taken, &finished)| finished || taken.len() >= case.max_tokens);
        assert_eq!(block.is_last(), width == 0 || all_over, "step {index}");
    }
}

pub(crate) fn assert_top_k(step: &Step, k: usize, candidates: &Candidates) {
    let [batch_size, slots, vocab_size] = step.shape;
    for (head, logits) in step.logits.chunks(vocab_size).enumerate() {
        let (actual, mut expected) = (candidates.head(head / slots, head % slots).unwrap(), ranking(logits, |_| true));
        expected.truncate(k);
        let agree = actual.iter().zip(&expected).all(|(a, b)| a.0 == b.0 && (a.1 - b.1).abs() <= 1e-5);
        assert!(agree && actual.len() == expected.len(), "head {head}, k {k}: {actual:?}, not {expected:?}");
    }
    assert_eq!([candidates.head(batch_size, 0), candidates.head(0, slots)], [None; 2]);
}

/// Runs `check` on `count` seeded cases, each with one of `vocab_sizes`.
pub(crate) fn for_random_cases(count: u32, vocab_sizes: &[usize], check: impl Fn(Case)) {
    let seeded = Config { cases: count, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
    let cases = (1..=3usize, select(vocab_sizes.to_vec())).prop_flat_map(|(rows, vocab_size)| cases(rows, vocab_size));
    let passes = |case| {
        check(case);
        Ok(())
    };
    TestRunner::new(Config { max_shrink_iters: 64, ..seeded }).run(&cases, passes).unwrap();
}

fn cases(batch_size: usize, vocab_size: usize) -> impl Strategy<Value = Case> {
    let token = 0..vocab_size as TokenId;
    let mostly = |chance| proptest::bool::weighted(chance);
    let limits = (token.clone(), prop_oneof![1..12usize, Just(usize::MAX)], select(vec![None, Some(0.25)]));
    let start = (vec(vec(token, 0..=vocab_size / 3), batch_size), vec(mostly(0.1), batch_size), any::<bool>());
    let steps = vec((1..=4usize).prop_flat_map(move |slots| steps([batch_size, slots, vocab_size])), 1..=4);
    (limits, mostly(0.7), mostly(0.7), start, steps).prop_map(move |(limits, no_repeat, no_end_token, start, steps)| {
        let ((end_token, max_tokens, loss_threshold), (prior, finished, first_token)) = (limits, start);
        let max_tokens = max_tokens.saturating_add(prior[0].len());
        Case {
            vocab_size,
            end_token,
            max_tokens,
            loss_threshold,
            no_repeat,
            no_end_token,
            prior,
            finished,
            first_token,
            steps,
        }
    })
}

fn steps(shape: [usize; 3]) -> impl Strategy<Value = Step> {
    let heads = shape[0] * shape[1];
    let loss = select(vec![0.0, 0.25, 0.5, 0.5, 0.75, 1.0, 1.0, 1.0, f32::INFINITY, f32::NAN]);
    (vec((0..10usize, any::<u64>()), heads), vec(loss, heads)).prop_map(move |(heads, task_loss)| {
        let logits = heads.into_iter().flat_map(|(kind, seed)| row(kind, seed, shape[2])).collect();
        Step { shape, logits, task_loss }
    })
}

/// A row of one of ten kinds. Few distinct values make ties common.
fn row(kind: usize, seed: u64, vocab_size: usize) -> impl Iterator<Item = f32> {
    const NOT_FINITE: [f32; 3] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
    let mut rng = decode_core::Rng::new(seed);
    (0..vocab_size).map(move |token| {
        let draw = rng.next_u64() as usize;
        let small = (draw % 9) as f32 / 2.0 - 2.0;
        match kind {
            0 => 1e4 + small,
            1 => [-1e30, -1e30, -2e30][draw % 3],
            2 => [1e4, -1e30, small, f32::MIN, f32::MAX, -0.0, 0.0][draw % 7],
            3 => [f32::MIN, f32::NEG_INFINITY][draw % 2],
            4 => NOT_FINITE.get(draw % 5).copied().unwrap_or(small),
            5 if seed.is_multiple_of(3) => NOT_FINITE[draw % 3],
            6 => token as f32 / 64.0,
            7 => (draw % 4096) as f32 / 200.0 - 10.0,
            _ => small,
        }
    })
}
