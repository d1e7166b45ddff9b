//! The SIMD passes against slow oracles, at every level, and against each other to the bit.

use std::fmt::Debug;

use decode_core::row::{self, LogSoftmax, Peaks};
use decode_core::{Rng, SimdLevel, TokenId};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const BAN: f32 = f32::NEG_INFINITY;
/// Arm treats it unlike a quiet NaN.
const SIGNALLING_NAN: f32 = f32::from_bits(0x7F80_0001);

/// The result of `pass`, which must print alike at every level. A float's `Debug` form tells all its values apart.
fn at_every_level<T: Debug>(pass: impl Fn() -> T) -> T {
    let mut results: Vec<T> = SimdLevel::available().into_iter().map(|level| level.scope(&pass)).collect();
    let first = format!("{:?}", results[0]);
    assert!(results.len() > 1 && results.iter().all(|result| format!("{result:?}") == first), "{results:?}");
    results.swap_remove(0)
}

/// Lengths around each size of vector, block and batch, with ties and with `specials` among the logits.
fn rows(specials: &'static [f32]) -> impl Strategy<Value = Vec<f32>> {
    let lengths = prop_oneof![0usize..40, 240usize..280, 1000usize..1050, 8180usize..8500];
    (lengths, any::<u64>(), select(&[0.0, 0.01, 0.99][..]), select(&[1.0, 4096.0][..])).prop_map(
        move |(len, seed, special_share, steps)| {
            let mut rng = Rng::new(seed);
            let mut logit = || match rng.uniform() < special_share {
                true => specials[rng.next_u64() as usize % specials.len()],
                false => ((-3.0 * (1.0 - rng.uniform()).ln() - 9.0) * steps).round() as f32 / steps as f32,
            };
            (0..len).map(|_| logit()).collect()
        },
    )
}

fn wild_rows() -> impl Strategy<Value = Vec<f32>> {
    prop_oneof![
        rows(&[BAN, f32::NAN, SIGNALLING_NAN]),
        rows(&[30.0, f32::INFINITY]),
        rows(&[BAN, f32::NAN, SIGNALLING_NAN, f32::INFINITY, f32::MAX, f32::MIN, 1e-45])
    ]
}

fn finite_topped_rows() -> impl Strategy<Value = Vec<f32>> {
    rows(&[BAN, f32::NAN]).prop_filter("a finite logit", |row| row.iter().any(|logit| logit.is_finite()))
}

/// The tokens above minus infinity, best first.
fn ranked(row: &[f32]) -> Vec<(TokenId, f32)> {
    let mut tokens: Vec<_> = (0..).zip(row.iter().copied()).filter(|&(_, logit)| logit > BAN).collect();
    tokens.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap());
    tokens
}

/// Each finite logit with its depth below the best, over the temperature.
fn depths(row: &[f32], temperature: f32) -> Vec<(f32, f64)> {
    let tokens = ranked(row);
    tokens.iter().map(|&(_, logit)| (logit, f64::from(tokens[0].1 / temperature - logit / temperature))).collect()
}

fn close(got: f64, want: f64) -> bool {
    (got - want).abs() <= 2e-6 * want.abs().max(1.0)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_best_token_is_the_first_of_a_full_sort(row in wild_rows()) {
        let best = ranked(&row).first().copied();
        prop_assert_eq!(at_every_level(|| row::argmax(&row)), best.map(|(token, _)| token));
        let maxima = at_every_level(|| [row::max(&row), Peaks::default().scan(&row).max()]);
        prop_assert_eq!(maxima, [best.map_or(BAN, |(_, logit)| logit); 2]);
    }

    #[test]
    fn top_k_agrees_with_a_full_sort(row in wild_rows(), k in prop_oneof![0usize..50, 120usize..700]) {
        let best = at_every_level(|| {
            let (mut peaks, mut best) = (Peaks::default(), vec![(7, 7.0)]);
            // What an earlier, longer row left behind must not show.
            peaks.scan(&[99.0; 9000]);
            peaks.scan(&row).top_k(k, &mut best);
            best
        });
        prop_assert_eq!(best, ranked(&row).into_iter().take(k).collect::<Vec<_>>());
    }

    #[test]
    fn at_least_agrees_with_a_filter(row in wild_rows(), level in -10i8..15) {
        let bound = if level == -10 { BAN } else { level.into() };
        let mut found = at_every_level(|| {
            let mut found = Vec::new();
            Peaks::default().scan(&row).at_least(bound, &mut found);
            found
        });
        found.sort_by_key(|&(token, _)| token);
        let expected: Vec<_> = (0..).zip(row).filter(|&(_, logit)| logit >= bound && logit > BAN).collect();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn log_softmax_agrees_with_double_precision(row in finite_topped_rows()) {
        let [softmax, scanned] = at_every_level(|| [LogSoftmax::new(&row), Peaks::default().scan(&row).log_softmax()]);
        prop_assert_eq!(softmax, scanned);
        let depths = depths(&row, 1.0);
        let log_mass = depths.iter().map(|(_, depth)| (-depth).exp()).sum::<f64>().ln();
        prop_assert!(depths.iter().all(|&(logit, depth)| close(softmax.of(logit).into(), -depth - log_mass)));
        prop_assert!(close(softmax.log_sum_exp().into(), f64::from(depths[0].0) + log_mass));
    }

    #[test]
    fn sums_of_weights_agree_with_double_precision(row in finite_topped_rows(), t in 0.2f32..5.0, low in -9i8..9, width in 0i8..9) {
        let band = f32::from(low)..=f32::from(low + width);
        let (spread, in_band, deviation) = at_every_level(|| {
            let mut peaks = Peaks::default();
            let scanned = peaks.scan(&row);
            (scanned.spread(t), scanned.mass(t, band.clone()), scanned.deviation().unwrap())
        });
        let depths = depths(&row, t);
        let sum = |term: &dyn Fn(f32, f64) -> f64| depths.iter().map(|&(logit, depth)| term(logit, depth)).sum::<f64>();
        let mass = sum(&|_, depth| (-depth).exp());
        prop_assert!(close(spread.mass(), mass));
        prop_assert!(close(spread.entropy(), sum(&|_, depth| (-depth).exp() / mass * (depth + mass.ln()))));
        let band_mass = sum(&|logit, depth| if band.contains(&logit) { (-depth).exp() } else { 0.0 });
        prop_assert!(close(in_band, band_mass));
        let mean = sum(&|logit, _| logit.into()) / depths.len() as f64;
        let variance = sum(&|logit, _| (f64::from(logit) - mean).powi(2)) / depths.len() as f64;
        prop_assert!(close(deviation, variance.sqrt()));
    }

    #[test]
    fn a_draw_reaches_its_floor(row in wild_rows(), t in select(&[1e-37, 0.7, 1e38][..]), floor in -12f32..12.0) {
        let drawn = at_every_level(|| Peaks::default().scan(&row).draw(t, floor, &mut Rng::new(1)));
        let max = row::max(&row);
        let expected = (max.is_finite() && max >= floor).then_some(true);
        prop_assert_eq!(drawn.map(|token| row[token as usize] >= floor), expected);
    }
}

#[test]
fn draws_follow_the_softmax() {
    const DRAWS: usize = 40_000;
    // Tokens that share a group, a lane and a block, and one in the short last block.
    let likely = [(0, 2.0), (16, 1.9), (32, 0.3), (1, 1.0), (256, 1.5), (700, -1.0), (999, 0.5)];
    let mut row = vec![-6.0; 1000];
    likely.iter().for_each(|&(token, logit)| row[token] = logit);
    for (temperature, floor) in [(1.0, BAN), (2.5, BAN), (0.6, 0.5)] {
        let (mut peaks, mut rng, mut counts) = (Peaks::default(), Rng::new(5), vec![0.0; row.len()]);
        let mut scanned = peaks.scan(&row);
        (0..DRAWS).for_each(|_| counts[scanned.draw(temperature, floor, &mut rng).unwrap() as usize] += 1.0);
        let weight = |logit: f32| if logit >= floor { (logit / temperature).exp() } else { 0.0 };
        let mass: f32 = row.iter().map(|&logit| weight(logit)).sum();
        for (token, logit) in likely {
            let (count, expected) = (counts[token], DRAWS as f32 * weight(logit) / mass);
            assert!((count - expected).abs() <= 4.0 * expected.sqrt(), "{token}: {count} for {expected}");
        }
    }
}

#[test]
fn a_temperature_without_meaning_draws_nothing() {
    for temperature in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        assert_eq!(Peaks::default().scan(&[1.0]).draw(temperature, BAN, &mut Rng::new(1)), None);
    }
}

#[test]
fn infinite_logits_share_all_the_probability() {
    let softmax = LogSoftmax::new(&[f32::INFINITY, 1.0, f32::INFINITY, f32::NAN]);
    assert_eq!([f32::INFINITY, 1.0, f32::NAN].map(|logit| softmax.of(logit)), [0.5f32.ln(), BAN, BAN]);
}

#[test]
fn every_half_precision_value_widens_exactly() {
    let all: Vec<u16> = (0..=u16::MAX).collect();
    let value = |bits: u16, fraction_bits: u32, bias: i32| {
        let (exponent, fraction) = (i32::from((bits & 0x7fff) >> fraction_bits), bits % (1 << fraction_bits));
        let fraction = f64::from(fraction) / f64::from(1 << fraction_bits);
        let magnitude = match exponent {
            0 => fraction * 2f64.powi(1 - bias),
            _ if exponent <= 2 * bias => (1.0 + fraction) * 2f64.powi(exponent - bias),
            _ if fraction == 0.0 => f64::INFINITY,
            _ => f64::NAN,
        };
        (if bits >> 15 == 1 { -magnitude } else { magnitude }) as f32
    };
    for level in SimdLevel::available() {
        let (mut f16, mut bf16) = (vec![0.0; all.len()], vec![0.0; all.len()]);
        level.scope(|| (row::widen_f16(&all, &mut f16), row::widen_bf16(&all, &mut bf16)));
        for &bits in &all {
            for (got, want) in [(f16[bits as usize], value(bits, 10, 15)), (bf16[bits as usize], value(bits, 7, 127))] {
                assert!(got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan(), "{bits:#x}: {got}");
            }
        }
    }
}
