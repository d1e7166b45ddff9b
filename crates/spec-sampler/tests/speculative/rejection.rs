use decode_core::testing::{finish_all, scripted_model};
use decode_core::{Decoder, FnModel, Limits, Plain, Prompt, Rng, Scheduler, Stopper, TokenId};
use spec_sampler::{DraftModel, RejectionSampling, SampledChain, Target, Verifier};

use crate::support::{TopK, VOCAB, logits, run, vocabulary};

const TARGET: [f32; 3] = [0.5, 0.3, 0.2];
const DRAWS: usize = 100_000;

/// Fails if the tokens' shares are more than about four standard errors from `expected`.
fn assert_shares(tokens: &[TokenId], expected: [f32; 3]) {
    for (token, expected) in (0..).zip(expected) {
        let share = tokens.iter().filter(|&&made| made == token).count() as f32 / tokens.len() as f32;
        let error = (expected * (1.0 - expected) / tokens.len() as f32).sqrt();
        assert!((share - expected).abs() <= 4.0 * error, "token {token}: {share} for {expected}");
    }
}

#[test]
fn both_rules_keep_the_targets_distribution() {
    for (k, expected) in [(3, TARGET), (2, [0.625, 0.375, 0.0])] {
        for q in [[0.0, 0.0, 1.0], [0.1, 0.1, 0.8]] {
            let (mut verifier, mut chain, mut rng) = (Verifier::new(), SampledChain::new(), Rng::new(1));
            let (mut rows, mut sampler) = ([TARGET.map(f32::ln); 3], TopK(k, Rng::new(2)));
            let (mut matched, mut resampled) = (Vec::new(), Vec::new());
            while matched.len().min(resampled.len()) < DRAWS {
                let list = |_: &[TokenId], out: &mut Vec<_>| {
                    out.extend((0..).zip(q));
                    Ok(())
                };
                chain.draw(2, &mut rng, list).unwrap();
                matched
                    .extend(verifier.chain(chain.tokens(), &mut rows, Target::sampler(&mut sampler)).unwrap().tokens());
                let verdict = verifier.rejection(&chain, &mut rows, Target::sampler(&mut sampler), &mut rng);
                resampled.extend(verdict.unwrap().tokens());
            }
            assert_shares(&matched, expected);
            // Drawing from p in place of the excess would give token 2 a share of 0.32 or more.
            assert_shares(&resampled, expected);
        }
    }
}

#[test]
fn the_strategy_keeps_the_distribution_after_each_token() {
    let rotated = |row: [f32; 3], by: TokenId| (0..3).map(|id| row[(id + by as usize) % 3].ln()).collect::<Vec<_>>();
    let draft = scripted_model(3, move |tokens| rotated([0.1, 0.3, 0.6], tokens[tokens.len() - 1]));
    let draft = DraftModel::new(draft, &vocabulary(3), &vocabulary(3)).unwrap();
    let (mut after, mut accepted) = ([vec![], vec![], vec![]], 0);
    for seed in 0..600 {
        let plain = Plain::new(TopK(3, Rng::new(0)), Stopper::new(30));
        let strategy = RejectionSampling::new(plain, draft.drafter(), TopK(3, Rng::new(0)), seed);
        let output = run(scripted_model(3, move |tokens| rotated(TARGET, tokens[tokens.len() - 1])), strategy);
        output.sequences[0].tokens.windows(2).for_each(|pair| after[pair[0] as usize].push((pair[0] + pair[1]) % 3));
        accepted += output.stats.drafts.unwrap().accepted();
    }
    after.iter().for_each(|tokens| assert_shares(tokens, TARGET));
    assert!(accepted > 600 * 12, "{accepted}");
}

#[test]
fn a_chain_cannot_be_drawn_from_a_broken_distribution() {
    for broken in [&[][..], &[(0, 0.0)], &[(0, f32::NAN)], &[(0, 0.5), (0, 0.5)], &[(0, -1.0), (1, 2.0)]] {
        let mut chain = SampledChain::new();
        let outcome = chain.draw(2, &mut Rng::new(1), |guesses, out| {
            out.extend(if guesses.is_empty() { &[(0, 1.0)] } else { broken });
            Ok(())
        });
        assert!(outcome.unwrap_err().to_string().contains("position 1"));
        assert!(chain.tokens().is_empty());
    }
}

#[test]
fn a_seed_gives_the_same_tokens_in_any_batch_and_context() {
    let tokens = |limits: Limits, requests: usize, seed: u64| {
        let model =
            |bias: f32| FnModel::with_limits(limits, move |tokens| Ok(logits().scale(0.3).bias(3, bias).row(tokens)));
        let drafts = DraftModel::new(model(1.0), &vocabulary(VOCAB), &vocabulary(VOCAB)).unwrap();
        let mut scheduler = Scheduler::new(Decoder::new(model(0.0)));
        for _ in 0..requests {
            let plain = Plain::new(TopK(VOCAB, Rng::new(0)), Stopper::new(20));
            let strategy = RejectionSampling::new(plain, drafts.drafter(), TopK(VOCAB, Rng::new(0)), seed);
            scheduler.submit(Prompt::new([1, 2]), strategy).unwrap();
        }
        finish_all(&mut scheduler)
            .into_iter()
            .map(|output| output.unwrap().sequences.remove(0).tokens)
            .collect::<Vec<_>>()
    };
    let all = Limits::new(VOCAB);
    for seed in 0..20 {
        let alone = tokens(all, 1, seed).remove(0);
        for (limits, len) in
            [(all.capacity(16), 14), (all.context(9), 7), (all.rows_per_call(3), 20), (all.nodes_per_call(1), 20)]
        {
            for requests in 1..=3 {
                assert_eq!(tokens(limits, requests, seed), vec![&alone[..len]; requests], "{limits:?}");
            }
        }
    }
}
