//! Stages that read the history, toss coins or learn give the same tokens however the sequence is decoded.

use decode_core::testing::{HashLogits, scripted_model};
use decode_core::{Decoder, History, Logprobs, Model, Plain, Processor, Stopper};
use ngram_cache::{CacheOptions, DraftCache};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;
use spec_sampler::{DraftSizer, Speculative};
use token_data::{Chain, Stage};

const VOCAB: usize = 9;

/// Favours the token from three places back.
struct Echo;

impl Processor for Echo {
    fn process(&mut self, history: History<'_>, row: &mut [f32]) -> decode_core::Result<()> {
        if let Some(&token) = history.tokens().iter().nth_back(2) {
            row[token as usize] += 2.0;
        }
        Ok(())
    }
}

fn stages() -> Vec<Stage> {
    vec![
        Stage::sequence_bias([([1, 2], 3.0), ([4, 5], -3.0)]),
        Stage::frequency_penalty(0.1),
        Stage::presence_penalty(-0.5),
        Stage::min_length(20, [0]),
        Stage::suppress_tokens([8]),
        Stage::begin_suppress_tokens([3, 4]),
        Stage::processor(Echo),
        Stage::top_h(0.9),
        Stage::xtc(0.5, 0.2),
        Stage::adaptive_p(0.6, 0.5),
    ]
}

/// Its logits depend on the last token alone, so its text repeats and n-grams are often right.
fn looping(seed: u64) -> impl Model {
    let logits = HashLogits::new(seed, VOCAB);
    scripted_model(VOCAB, move |tokens| logits.row(&tokens[tokens.len() - 1..]))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 96, ..ProptestConfig::default() })]

    #[test]
    fn neither_speculation_nor_processed_log_probabilities_change_a_token(
        stages in subsequence(stages(), 0..=10),
        seed in any::<u64>(),
    ) {
        let plain = || Plain::new(Chain::new(stages.clone()).unwrap().seed(seed), Stopper::new(40).end_tokens([0]));
        let recording = || plain().logprobs(Logprobs::default().top(3).processed(true));
        let mut decoder = Decoder::new(looping(seed));
        let expected = decoder.generate(&[1, 2], recording()).unwrap().sequences;
        prop_assert_eq!(&decoder.generate(&[1, 2], plain()).unwrap().sequences[0].tokens, &expected[0].tokens);
        prop_assert!(expected[0].score.is_finite(), "a token was not in the distribution that it was drawn from");

        // The second run finds the first one's text in the cache.
        let cache = DraftCache::new(CacheOptions::default()).unwrap();
        for _ in 0..2 {
            let strategy = Speculative::new(recording(), cache.drafter()).sizer(DraftSizer::fixed(6).unwrap());
            prop_assert_eq!(&decoder.generate(&[1, 2], strategy).unwrap().sequences, &expected);
        }
    }
}
