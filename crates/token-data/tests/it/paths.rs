//! The fast path against the plain one, over random chains.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use token_data::{Chain, Dry, Error, Penalties, Stage, TokenDataArray};

use crate::common::{BAN, Ripple, applied, assert_draws_follow, listed, proptest_config};

/// Any stage that need not be last, made from a share in `[0, 1)`, a positive scale and a count.
pub(crate) fn stage(index: u8, share: f32, scale: f32, count: usize) -> Stage {
    let min_keep = if count.is_multiple_of(3) { count } else { 0 };
    match index {
        0 => Stage::top_k(count),
        1 => Stage::top_k_ties(count + 1),
        2 | 3 => Stage::top_p(share.sqrt()).min_keep(min_keep),
        4 => Stage::min_p(share * share).min_keep(min_keep),
        5 | 6 => Stage::typical(share.sqrt()).min_keep(min_keep),
        7 => Stage::top_n_sigma(scale),
        8 => Stage::epsilon_cutoff(share / 20.0 + 1e-5).min_keep(min_keep),
        9 => Stage::eta_cutoff(share / 20.0 + 1e-5).min_keep(min_keep),
        10 => Stage::xtc(1.0, share / 5.0).min_keep(min_keep),
        11 => Stage::temp_ext(scale, share, 1.5),
        12 => Stage::penalties(Penalties::new().repeat(scale).frequency(share)),
        13 => Stage::dry(Dry::new(scale).allowed_length(1)),
        14 => Stage::logit_bias([(count as u32, scale)]),
        15 => Stage::temp(if count < 10 { 0.0 } else { scale }),
        16 => Stage::top_h(1.0 - share),
        17 => Stage::processor(Ripple(share)),
        _ => Stage::temp(scale),
    }
}

fn chains(scale: impl Strategy<Value = f32>) -> impl Strategy<Value = Chain> {
    let stages = vec((0u8..22, 0f32..1.0, scale, 0usize..60), 0..4);
    (stages, 0u8..10, 0.5f32..5.0, vec(0u32..6, 0..12)).prop_map(|(stages, last, tau, prompt)| {
        let lasts = [Stage::mirostat(tau, 0.1, 20), Stage::mirostat_v2(tau, 0.1), Stage::adaptive_p(tau / 5.0, 0.9)];
        let last = lasts.get(last as usize).cloned();
        let stages = stages.into_iter().map(|(index, share, scale, count)| stage(index, share, scale, count));
        let mut chain = Chain::new(stages.chain(last)).unwrap().seed(1);
        chain.start(&prompt);
        chain
    })
}

/// Flat to peaked, with or without ties, and with few or most tokens banned.
pub(crate) fn rows() -> impl Strategy<Value = Vec<f32>> {
    (1usize..700, any::<u64>(), 0.1f32..4.0, any::<bool>(), select(&[0.0, 0.1, 0.97][..])).prop_map(
        |(len, seed, spread, tied, banned)| {
            let mut rng = decode_core::Rng::new(seed);
            let logits = (0..len).map(|id| {
                let logit = 3.0 - spread * (1.0 - rng.uniform() as f32).ln();
                match rng.uniform() {
                    chance if id > 0 && chance < banned => [BAN, f32::NAN][id % 2],
                    _ if tied => logit.round(),
                    _ => logit,
                }
            });
            logits.collect()
        },
    )
}

pub(crate) const EXTREMES: &[f32] = &[1e-45, 1e-38, 1e-12, 1.0, 1e12, f32::MAX];

pub(crate) fn wild_rows() -> impl Strategy<Value = Vec<f32>> {
    let extreme = (select(EXTREMES), any::<bool>()).prop_map(|(size, negative)| if negative { -size } else { size });
    let special = select(&[f32::NAN, BAN, BAN, f32::INFINITY, 0.0, -0.0][..]);
    vec(prop_oneof![4 => extreme, 2 => any::<u32>().prop_map(f32::from_bits), 1 => special], 0..20)
}

proptest! {
    #![proptest_config(proptest_config(1500))]

    #[test]
    fn both_paths_list_the_same_distribution(mut chain in chains(0.3f32..3.0), row in rows()) {
        let (fast, plain) = (listed(&mut chain, &row), applied(&mut chain, &row));
        for token in fast.keys().chain(plain.keys()) {
            let [got, want] = [&fast, &plain].map(|shares| shares.get(token).copied().unwrap_or(0.0));
            prop_assert!((got - want).abs() <= 1e-30 + 1e-3 * want, "token {token} has {got}, not {want}");
        }
    }

    #[test]
    fn no_row_or_setting_causes_a_panic(mut chain in chains(select(EXTREMES)), row in wild_rows()) {
        let outcomes = [chain.sample(&row), chain.apply(&mut TokenDataArray::from_logits(&row))];
        if row.iter().any(|&logit| logit > BAN) {
            let shares = listed(&mut chain, &row);
            prop_assert!((shares.values().sum::<f32>() - 1.0).abs() < 1e-4);
            let [sampled, applied] = outcomes.map(Result::unwrap);
            prop_assert!(shares.contains_key(&sampled) && row[sampled as usize] > BAN && row[applied as usize] > BAN);
        } else {
            prop_assert!(matches!(outcomes, [Err(Error::NothingToPick), Err(Error::NothingToPick)]));
        }
    }
}

proptest! {
    #![proptest_config(proptest_config(150))]

    #[test]
    fn draws_follow_the_plain_path(mut chain in chains(0.3f32..3.0), row in rows()) {
        let row = &row[..row.len().min(100)];
        let expected = applied(&mut chain, row);
        assert_draws_follow(&mut chain, row, &expected, 400);
    }
}
