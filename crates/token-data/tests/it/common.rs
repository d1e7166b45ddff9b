use std::collections::BTreeMap;
use std::sync::LazyLock;

use token_data::{Chain, History, Penalties, Preset, Processor, Stage, TokenDataArray, TokenId};

pub(crate) const BAN: f32 = f32::NEG_INFINITY;

/// Probabilities by token.
pub(crate) type Shares = BTreeMap<TokenId, f32>;

/// A row of SmolLM2-135M-Instruct. They come in threes: peaked, medium, flat.
pub(crate) fn real_row(index: usize) -> &'static [f32] {
    const WIDTH: usize = 49_152;
    static VALUES: LazyLock<Vec<f32>> = LazyLock::new(|| {
        let file = include_bytes!("../data/logits.npy");
        file[file.len() - 24 * WIDTH * 4..].as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
    });
    &VALUES[index * WIDTH..][..WIDTH]
}

pub(crate) fn chain(stages: impl IntoIterator<Item = Stage>) -> Chain {
    Chain::new(stages).unwrap().seed(42)
}

/// A processor that raises every third token, and tries to lift every ban.
pub(crate) struct Ripple(pub(crate) f32);

impl Processor for Ripple {
    fn process(&mut self, history: History<'_>, row: &mut [f32]) -> decode_core::Result<()> {
        row.iter_mut().skip(history.tokens().len() % 3).step_by(3).for_each(|logit| *logit += self.0);
        row.iter_mut().filter(|logit| **logit == BAN).for_each(|logit| *logit = 0.0);
        Ok(())
    }
}

/// The chains that `benches/peers/samplers` times.
pub(crate) fn benchmark_chains() -> [Vec<Stage>; 7] {
    let penalties = Stage::penalties(Penalties::new().repeat(1.1));
    [
        vec![Stage::temp(0.0)],
        vec![Stage::temp(0.8)],
        Preset::LlamaCpp.defaults(),
        vec![Stage::top_p(0.9), Stage::temp(0.7)],
        vec![Stage::min_p(0.05), Stage::temp(1.0)],
        [vec![penalties], Preset::LlamaCpp.defaults()].concat(),
        vec![Stage::typical(0.9)],
    ]
}

/// The distribution by the fast path.
pub(crate) fn listed(chain: &mut Chain, row: &[f32]) -> Shares {
    let mut out = Vec::new();
    chain.distribution(row, &mut out).unwrap();
    let shares = Shares::from_iter(out.iter().copied());
    assert_eq!(shares.len(), out.len(), "a token is listed twice");
    shares
}

/// The distribution by the plain path.
pub(crate) fn applied(chain: &mut Chain, row: &[f32]) -> Shares {
    let mut candidates = TokenDataArray::from_logits(row);
    chain.apply(&mut candidates).unwrap();
    candidates.iter().filter(|candidate| candidate.p() > 0.0).map(|c| (c.id(), c.p())).collect()
}

pub(crate) fn survivors(stages: impl IntoIterator<Item = Stage>, row: &[f32]) -> Vec<TokenId> {
    listed(&mut chain(stages), row).into_keys().collect()
}

/// Asserts by a chi-squared test that `draws` samples from `row` follow `expected`.
pub(crate) fn assert_draws_follow(chain: &mut Chain, row: &[f32], expected: &Shares, draws: usize) {
    let mut counts = BTreeMap::new();
    for _ in 0..draws {
        let token = chain.sample(row).unwrap();
        assert!(expected.contains_key(&token), "{chain:?} drew {token}, which is not listed");
        *counts.entry(token).or_insert(0.0) += 1.0;
    }
    // Tokens are pooled by rank until a bin is well filled, so that a wrong tail shows too.
    let mut ranked: Vec<_> = expected.iter().collect();
    ranked.sort_by(|a, b| a.1.total_cmp(b.1));
    let mut bins = vec![(0.0, 0.0)];
    for (token, &p) in ranked {
        if bins[bins.len() - 1].0 >= draws as f64 / 20.0 {
            bins.push((0.0, 0.0));
        }
        let (want, got) = bins.last_mut().unwrap();
        *want += f64::from(p) * draws as f64;
        *got += counts.get(token).unwrap_or(&0.0);
    }
    let statistic: f64 = bins.iter().map(|(want, got)| (got - want).powi(2) / want).sum();
    // The Laurent-Massart bound, which chance exceeds less than once in e^10.
    let freedom = (bins.len() - 1) as f64;
    let limit = freedom + 2.0 * (10.0 * freedom).sqrt() + 20.0;
    assert!(statistic < limit, "{chain:?}: chi-squared is {statistic} over {bins:?}");
}

pub(crate) fn proptest_config(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(3);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
