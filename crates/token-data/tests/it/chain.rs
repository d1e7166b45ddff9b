use token_data::{
    Chain, CustomStage, Error, History, Processor, Processors, Row, Stage, TokenDataArray, TokenId, TokenMask,
};

use crate::common::{BAN, Ripple, chain, listed, real_row};

#[test]
fn half_precision_rows_give_what_their_values_give() {
    let values = [1.0, -2.0, 3.0, BAN, f32::NAN];
    let (f16, bf16) = ([0x3c00, 0xc000, 0x4200, 0xfc00, 0x7e00], values.map(|value| (value.to_bits() >> 16) as u16));
    let mut chain = chain([Stage::logit_bias([(1, 4.0)])]);
    let lists = [Row::f32(&values), Row::f16(&f16), Row::bf16(&bf16)].map(|row| {
        let mut out = Vec::new();
        chain.distribution(row, &mut out).unwrap();
        out
    });
    assert!(lists[0].len() == 3 && lists[1] == lists[0] && lists[2] == lists[0], "{lists:?}");
}

#[test]
fn a_mask_applies_before_the_cuts_and_bans_ids_past_its_end() {
    let mut mask = TokenMask::new(3);
    mask.allow_all();
    mask.set(1, false);
    assert_eq!(chain([Stage::top_k(1)]).sample(Row::f32(&[1.0, 5.0, 2.0, 9.0]).masked(&mask)).unwrap(), 2);
}

#[test]
fn logprobs_come_from_before_or_after_the_stages() {
    let row = [0.2f32, 0.4, 0.1, 0.3].map(f32::ln);
    let (mut chain, mut out) = (chain([Stage::logit_bias([(1, BAN)]), Stage::top_k(2)]), Vec::new());
    let percents =
        |out: &[(TokenId, f32)]| out.iter().map(|&(id, l)| (id, (l.exp() * 100.0).round())).collect::<Vec<_>>();
    chain.top_logprobs_before(&row, 3, &mut out);
    assert_eq!(percents(&out), [(1, 40.0), (3, 30.0), (0, 20.0)]);
    chain.top_logprobs_after(&row, 3, &mut out).unwrap();
    assert_eq!(percents(&out), [(3, 60.0), (0, 40.0)]);
    chain.top_logprobs_after(&row, 1, &mut out).unwrap();
    assert_eq!(percents(&out), [(3, 60.0)]);
}

#[test]
fn listing_before_or_after_sampling_changes_no_token() {
    let lasts =
        [Stage::temp(0.9), Stage::mirostat(3.0, 0.2, 50), Stage::mirostat_v2(3.0, 0.2), Stage::adaptive_p(0.3, 0.5)];
    for last in lasts {
        let mut alone = chain([Stage::top_k(40), Stage::xtc(0.5, 0.01), last]);
        let (mut before, mut after) = (alone.clone(), alone.clone());
        for row in (0..24).map(real_row) {
            let token = alone.sample(row).unwrap();
            let shares = listed(&mut before, row);
            assert_eq!([before.sample(row).unwrap(), after.sample(row).unwrap()], [token; 2], "{alone:?}");
            assert!(shares.contains_key(&token) && listed(&mut after, row) == shares, "{alone:?}");
            [&mut alone, &mut before, &mut after].into_iter().for_each(|chain| chain.commit(token));
        }
    }
}

#[test]
fn a_reset_sets_apart_the_clones_of_an_unseeded_chain() {
    let unseeded = Chain::new([]).unwrap();
    let draws = |reset: bool| {
        let mut clone = unseeded.clone();
        if reset {
            clone.reset();
        }
        [(); 16].map(|()| clone.sample(&[0.0; 256]).unwrap())
    };
    assert_eq!(draws(false), draws(false));
    assert_ne!(draws(true), draws(true));
}

#[test]
fn openai_penalties_count_generated_tokens_alone_however_many() {
    let stages = [Stage::frequency_penalty(0.25), Stage::presence_penalty(-2.0)];
    let tokens = [&[0, 0, 1][..], &[2; 100]].concat();
    let mut row = [0.0; 4];
    Processors::new(stages).unwrap().process(History::new(&tokens, 2), &mut row).unwrap();
    assert_eq!(row, [0.0, 1.75, -23.0, 0.0]);
}

#[test]
fn the_largest_finite_penalties_and_biases_still_give_a_token() {
    for (value, token) in [(f32::MAX, 0), (f32::MIN, 1)] {
        for stage in [Stage::frequency_penalty(value), Stage::presence_penalty(value), Stage::logit_bias([(1, -value)])]
        {
            let mut chain = chain([stage.clone(), stage, Stage::temp(0.5), Stage::top_p(0.9)]);
            [1, 1].into_iter().for_each(|token| chain.commit(token));
            assert_eq!(chain.sample(&[1.0, 2.0]).unwrap(), token, "{chain:?}");
        }
    }
}

#[test]
fn a_processor_edits_alike_in_a_chain_and_for_beams_and_lifts_no_ban() {
    let stages = [Stage::suppress_tokens([2]), Stage::processor(Ripple(5.0))];
    let (prompt, row) = ([0], [1.0, 0.0, 9.0, 2.0, -1.0]);
    let mut processed = row;
    Processors::new(stages.clone()).unwrap().process(History::new(&prompt, 1), &mut processed).unwrap();
    assert_eq!(processed, [1.0, 5.0, BAN, 2.0, 4.0]);

    let mut with_stages = chain(stages);
    with_stages.start(&prompt);
    assert_eq!(listed(&mut with_stages, &row), listed(&mut chain([]), &processed));
    let mut mask = TokenMask::new(5);
    mask.set(3, true);
    assert_eq!(with_stages.sample(Row::f32(&[-9.0; 5]).masked(&mask)).unwrap(), 3);
    assert!(serde_json::to_string(&with_stages).unwrap_err().to_string().contains("`processor`"));
}

#[test]
fn xtc_lists_the_mixture_of_running_and_not_running() {
    let shares = listed(&mut chain([Stage::xtc(0.25, 0.25)]), &[0.5f32, 0.3, 0.2].map(f32::ln));
    for (token, want) in [(0, 0.375), (1, 0.375), (2, 0.25)] {
        assert!((shares[&token] - want).abs() < 1e-6, "{shares:?}");
    }
}

#[test]
fn mirostat_learns_on_commit_alone_and_alike_after_sampling_or_listing() {
    for mirostat in [Stage::mirostat(3.0, 0.2, 50), Stage::mirostat_v2(3.0, 0.2)] {
        let mut sampling = chain([Stage::top_k(200), Stage::xtc(0.5, 0.05), mirostat]);
        let mut listing = sampling.clone();
        for row in (0..12).map(real_row) {
            let before = sampling.mu();
            sampling.sample(real_row(23)).unwrap();
            let token = sampling.sample(row).unwrap();
            assert_eq!(sampling.mu(), before);
            sampling.commit(token);
            listed(&mut listing, row);
            listing.commit(token);
            assert!(sampling.mu() != before && sampling.mu() == listing.mu());
        }
        let before = sampling.mu();
        sampling.commit(0);
        assert_eq!(sampling.mu(), before, "no row was sampled for that token");
        sampling.start(&[]);
        assert_eq!(sampling.mu(), Some(6.0));
    }
}

/// Allows only ids above the last token's, and fails when there is none.
#[derive(Clone, Default)]
struct Rising(TokenId);

impl CustomStage for Rising {
    fn apply(
        &mut self,
        history: History<'_>,
        candidates: &mut TokenDataArray,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        assert_eq!(history.tokens().last(), Some(&self.0));
        candidates.retain(|candidate| candidate.id() > self.0);
        if candidates.is_empty() { Err("out of ids".into()) } else { Ok(()) }
    }

    fn start(&mut self, prompt: &[TokenId]) {
        self.0 = prompt.last().copied().unwrap_or(0);
    }

    fn commit(&mut self, token: TokenId) {
        self.0 = token;
    }

    fn name(&self) -> &'static str {
        "rising"
    }
}

#[test]
fn a_custom_stage_follows_the_sequence_and_can_fail() {
    let (mut chain, row) = (Chain::greedy([Stage::custom(Rising::default())]).unwrap(), [4.0, 3.0, 2.0, 1.0]);
    chain.start(&[1]);
    let mut early = chain.clone();
    for token in [2, 3] {
        assert_eq!(chain.sample(&row).unwrap(), token);
        chain.commit(token);
    }
    let error = chain.sample(&row).unwrap_err();
    assert!(matches!(error, Error::Custom { .. }));
    assert_eq!(error.to_string(), "stage `rising` failed: out of ids");
    assert_eq!(early.sample(&row).unwrap(), 2);
    assert!(serde_json::to_string(&chain).unwrap_err().to_string().contains("`rising`"));
}

#[test]
fn a_chain_carries_on_from_its_saved_state() {
    let row = |step: usize| -> Vec<f32> { (0..12).map(|token| ((token * 7 + step * 3) % 11) as f32 / 4.0).collect() };
    for last in [Stage::temp(0.9), Stage::mirostat_v2(2.0, 0.5), Stage::adaptive_p(0.3, 0.5)] {
        let mut original = Chain::new([Stage::min_new_tokens(8, [3]), Stage::repetition_penalty(3.0), last]).unwrap();
        original.start(&[1, 2]);
        let mut restored = original.clone();
        for step in 0..30 {
            let token = original.sample(&row(step)[..]).unwrap();
            assert_eq!(restored.sample(&row(step)[..]).unwrap(), token);
            let json = serde_json::to_string(&restored.state()).unwrap();
            restored = Chain::from_state(serde_json::from_str(&json).unwrap()).unwrap();
            original.commit(token);
            restored.commit(token);
        }
        assert_eq!(restored.mu(), original.mu());
    }
}
