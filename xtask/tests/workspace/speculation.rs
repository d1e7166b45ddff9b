//! Speculation with the real samplers, drafters and runner gives the tokens of plain decoding.

use std::sync::Arc;

use decode_checkpoint::Checkpoint;
use decode_core::testing::{HashLogits, scripted_model};
use decode_core::{Decoder, Logprobs, Model, Plain, Stopper, TokenId, TokenTable};
use decode_cpu::{CpuModel, CpuOptions};
use ngram_cache::{CacheOptions, DraftCache};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;
use spec_sampler::{Both, DraftModel, DraftSizer, Speculative, Target, Verifier};
use token_data::{Chain, Dry, Penalties, Stage};

const VOCAB: usize = 9;

fn stages() -> Vec<Stage> {
    vec![
        Stage::penalties(Penalties::new().last_n(6).repeat(1.3).frequency(0.2)),
        Stage::dry(Dry::new(0.5)),
        Stage::min_new_tokens(5, [0]),
        Stage::top_k(4),
        Stage::typical(0.9),
        Stage::xtc(0.5, 0.2),
        Stage::temp_ext(0.7, 0.3, 1.0),
        Stage::mirostat_v2(1.5, 0.3),
    ]
}

/// Its logits depend on the last two tokens, so its text repeats and n-grams are often right.
fn looping(seed: u64, bias: f32) -> impl Model {
    let logits = HashLogits::new(seed, VOCAB).scale(1.5).bias(3, bias);
    scripted_model(VOCAB, move |tokens| logits.row(&tokens[tokens.len().saturating_sub(2)..]))
}

fn ngrams() -> DraftCache {
    DraftCache::new(CacheOptions::default().prediction_bytes(1 << 16)).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 96, ..ProptestConfig::default() })]

    #[test]
    fn any_drafter_chain_stop_rule_and_seed_gives_the_plain_tokens(
        stages in subsequence(stages(), 0..=8),
        (seed, size, limit) in (any::<u64>(), prop::option::of(1..12usize), 0..50usize),
        (top, processed) in (0..3usize, any::<bool>()),
        (ends, stops) in (subsequence(vec![0], 0..=1), subsequence(vec!["1 2", "7 7 7"], 0..=2)),
    ) {
        let vocabulary: Arc<TokenTable> = Arc::new((0..VOCAB).map(|id| format!("{id} ")).collect());
        let stopper = Stopper::new(limit).end_tokens(ends).text(vocabulary.clone()).stop_strings(stops).unwrap();
        let logprobs = Logprobs::default().top(top).processed(processed);
        let plain = || Plain::new(Chain::new(stages.clone()).unwrap().seed(seed), stopper.clone()).logprobs(logprobs);
        let sizer = size.map_or_else(DraftSizer::adaptive, |size| DraftSizer::fixed(size).unwrap());
        let (cache, near) = (ngrams(), DraftModel::new(looping(seed, 1.0), &*vocabulary, &*vocabulary).unwrap());
        let mut decoder = Decoder::new(looping(seed, 0.0));

        let expected = decoder.generate(&[1, 2], plain()).unwrap().sequences;
        let both = Both::new(cache.recycler(), near.drafter());
        let drafters: [Box<dyn decode_core::Drafter>; 4] =
            [Box::new(cache.recycler()), Box::new(cache.drafter()), Box::new(near.drafter()), Box::new(both)];
        for drafter in drafters {
            let output = decoder.generate(&[1, 2], Speculative::new(plain(), drafter).sizer(sizer.clone())).unwrap();
            prop_assert_eq!(&output.sequences, &expected);
        }
    }
}

#[test]
fn penalties_and_mirostat_count_accepted_guesses_and_no_others() {
    let chain = || {
        let stages = [
            Stage::penalties(Penalties::new().frequency(30.0)),
            Stage::dry(Dry::new(1.0)),
            Stage::mirostat_v2(3.0, 0.5),
        ];
        Chain::new(stages).unwrap().seed(1)
    };
    // Token 4 wins once. Counted, it falls behind token 1.
    let row = [0.0, 20.0, 0.0, 0.0, 35.0];
    let (mut drafted, mut plain) = (chain(), chain());
    let verdict = Verifier::new().chain(&[4, 4, 4], &mut [row; 4], Target::sampler(&mut drafted)).unwrap().clone();
    assert_eq!((verdict.tokens(), verdict.accepted()), (&[4, 1][..], &[1][..]));

    for _ in 0..2 {
        let token = plain.sample(&row).unwrap();
        plain.commit(token);
    }
    let state = |chain: &mut Chain| {
        let mut listed = Vec::new();
        chain.distribution(&[1.0, 31.0, 1.5, 0.5, 31.0], &mut listed).unwrap();
        (listed, chain.mu())
    };
    assert_eq!(state(&mut drafted), state(&mut plain));
}

#[test]
fn every_architecture_gives_the_plain_tokens() {
    for name in ["llama", "llama3", "qwen2", "qwen3", "gpt2"] {
        let checkpoint = Checkpoint::open(format!("{}/tests/data/tiny/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let mut decoder = Decoder::new(CpuModel::load_with(&checkpoint, &CpuOptions::new().threads(1)).unwrap());
        let (cache, prompt): (_, [TokenId; 3]) = (ngrams(), [5, 6, 7]);
        for chain in [Chain::greedy([]), Chain::new(stages())].map(|chain| chain.unwrap().seed(2)) {
            let plain = || Plain::new(chain.clone(), Stopper::new(60));
            let expected = decoder.generate(&prompt, plain()).unwrap().sequences;
            // The second run finds the first one's text in the cache.
            let accepted = [0, 1].map(|_| {
                let strategy = Speculative::new(plain(), cache.drafter()).sizer(DraftSizer::fixed(8).unwrap());
                let output = decoder.generate(&prompt, strategy).unwrap();
                assert_eq!(output.sequences, expected, "{name}");
                output.stats.drafts.unwrap().accepted()
            });
            assert!(accepted[1] > 30, "{name}: {accepted:?}");
            let strategy = Speculative::new(plain(), ngrams().recycler()).sizer(DraftSizer::fixed(8).unwrap());
            assert_eq!(decoder.generate(&prompt, strategy).unwrap().sequences, expected, "{name}");
        }
    }
}
