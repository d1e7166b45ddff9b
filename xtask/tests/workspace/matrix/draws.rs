//! Sums and draws on a device, against those of the host.

use burn::tensor::{DType, Device};
use decode_burn::TensorRows;
use decode_core::{Draw, LogitChange, Prefetched, Rng, RowQuery, Rows, Sampler, TokenId, Weighing};
use token_data::{Chain, Penalties, Stage};

use super::lists::{KINDS, random_mask, rows_of, upload};
use super::traffic::Traffic;

/// Penalties, biases and bans on a third of the tokens, of which some have two changes.
fn random_changes(vocab_size: usize, rng: &mut Rng) -> Vec<(TokenId, LogitChange)> {
    let mut changes = Vec::new();
    for token in 0..vocab_size as TokenId + 2 {
        while rng.uniform() < 0.3 {
            let loss = if rng.uniform() < 0.1 { f32::INFINITY } else { rng.uniform() as f32 - 0.5 };
            changes.push((token, LogitChange { repeat: 0.7 + rng.uniform() as f32, loss }));
        }
    }
    changes
}

fn random_weighing(vocab_size: usize, rng: &mut Rng) -> Weighing {
    let changes = if rng.uniform() < 0.5 { random_changes(vocab_size, rng) } else { Vec::new() };
    let top_p = (rng.uniform() < 0.5).then(|| 0.2 + 0.8 * rng.uniform() as f32);
    let draw = Draw { seed: rng.next_u64(), temperature: 0.2 + 3.0 * rng.uniform() as f32, top_p };
    Weighing { changes, temperature: 0.2 + 3.0 * rng.uniform() as f32, draw: (rng.uniform() < 0.9).then_some(draw) }
}

/// On a flat row, a height that is off by one moves a try to another token.
pub(crate) fn draws_agree_with_the_host(device: &Device) {
    let (mut rng, mut on_host, mut on_both) = (Rng::new(9), 0, 0);
    for (vocab_size, turns) in [(1, 1), (31, 3), (257, 3), (4100, 4), (20_011, 2), (262_144, 1)] {
        let values = rows_of(0..if vocab_size < 100_000 { KINDS } else { 2 }, vocab_size);
        let mask = random_mask(vocab_size, 3, &mut rng);
        let query = |index: usize| {
            let mask = (rng.uniform() < 0.3).then_some(&mask);
            RowQuery::new(index % values.len(), 0).masked(mask).weighed(random_weighing(vocab_size, &mut rng))
        };
        let queries: Vec<_> = (0..turns * values.len()).map(query).collect();
        let answers = TensorRows::new(upload(&values, device, DType::F32)).best(&queries).unwrap();
        for (index, (query, answer)) in queries.iter().zip(answers).enumerate() {
            let (context, weighing) = (format!("{vocab_size} tokens, query {index}"), query.weighing().unwrap());
            let Some(expected) = query.answer(&values[query.row]).weighed() else {
                assert_eq!(answer.weighed(), None, "{context}");
                continue;
            };
            // The device may leave extreme logits to the host.
            let is_extreme = values[query.row].iter().any(|logit| logit.is_subnormal() || logit.abs() == f32::MAX);
            let Some(actual) = answer.weighed() else {
                assert!(is_extreme, "{context}");
                continue;
            };
            assert_eq!(actual.max, expected.max, "{context}");
            assert!((actual.sum / expected.sum - 1.0).abs() < weighing.sum_error(actual.max) / 2.0, "{context}");
            on_host += usize::from(expected.drawn.is_some());
            if actual.drawn.is_some() {
                assert_eq!(actual.drawn, expected.drawn, "{context}");
                on_both += 1;
            }
        }
    }
    assert!(on_host > 80 && on_both + 2 >= on_host, "{on_both} of {on_host}");
}

pub(crate) fn real_rows_give_the_tokens_of_the_host_from_one_readback(device: &Device) {
    const WIDTH: usize = 49_152;
    let file = include_bytes!("../../../../crates/token-data/tests/data/logits.npy");
    let floats: Vec<_> =
        file[file.len() - 6 * WIDTH * 4..].as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    let penalties = Stage::penalties(Penalties::new().repeat(1.3).frequency(0.5));
    for stages in [
        vec![Stage::temp(1.3)],
        vec![penalties.clone(), Stage::top_p(0.7), Stage::temp(1.2)],
        vec![penalties, Stage::temp(0.8), Stage::top_p(0.9), Stage::min_p(0.2)],
    ] {
        let mut chain = Chain::new(stages).unwrap().seed(3);
        let mut oracle = chain.clone();
        // Each row comes twice, so that its likely tokens are penalised.
        for row in floats.chunks(WIDTH).flat_map(|row| [row; 2]) {
            let (mut rows, mut queries) = (TensorRows::new(upload(&[row.to_vec()], device, DType::F32)), Vec::new());
            chain.queries(0, None, &mut queries);
            let expected = oracle.sample(row).unwrap();
            let traffic = Traffic::of(device, || {
                let mut rows = Prefetched::new(&mut rows, &queries).unwrap();
                assert_eq!(chain.sample_at(&mut rows, 0, None).unwrap(), expected, "{chain:?}");
            });
            assert!(traffic.launches == 4 && traffic.readbacks == 1 && traffic.bytes <= 2048, "{chain:?}: {traffic:?}");
            chain.commit(expected);
            oracle.commit(expected);
        }
    }
}
