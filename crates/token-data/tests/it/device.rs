//! Rows that stay on a device, against the same rows read whole.

use decode_core::testing::{OnDevice, Transfer, scripted_model};
use decode_core::{Decoder, Model, Node, Plain, Prefetched, Sampler, Stopper};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use token_data::{Chain, Dry, Penalties, Preset, Row, Stage, TokenId, TokenMask};

use crate::common::{BAN, chain, proptest_config, real_row};
use crate::paths::{EXTREMES, rows, stage, wild_rows};

/// Asserts that `chain` lists and picks from each of `rows` on a device what it does on the host. Returns the transfers.
fn compare(mut chain: Chain, rows: &[&[f32]], mask: Option<&TokenMask>) -> Vec<Transfer> {
    let mut oracle = chain.clone();
    let mut script = rows.iter();
    let mut device = OnDevice::new(scripted_model(rows[0].len(), |_| script.next().unwrap().to_vec()));
    let transfers = device.transfers();
    for row in rows {
        let mut queries = Vec::new();
        chain.queries(0, mask, &mut queries);
        let on_device = &mut Prefetched::new(device.extend(&[Node::new(0, None)]).unwrap(), &queries).unwrap();
        let row = Row::f32(row).masked(mask);

        let (mut listed, mut expected) = (Vec::new(), Vec::new());
        let is_listed = chain.distribution_at(on_device, 0, mask, &mut listed).is_ok();
        assert_eq!((is_listed, listed), (oracle.distribution(row, &mut expected).is_ok(), expected));
        let token = chain.sample_at(on_device, 0, mask).ok();
        assert_eq!(token, oracle.sample(row).ok());
        if let Some(token) = token {
            chain.commit(token);
            oracle.commit(token);
        }
    }
    transfers.take()
}

/// An edit that raises or lowers few or many tokens, made from a share in `[0, 1)`, a positive scale and a count.
fn edit(index: u8, share: f32, scale: f32, count: TokenId) -> Stage {
    match index {
        0 => Stage::penalties(Penalties::new().repeat(scale).presence(4.0 * share - 2.0).last_n(500)),
        1 => Stage::logit_bias([(count, 3.0 * scale.min(1e30)), (count * 7, -scale), (u32::MAX, 1.0), (3, BAN)]),
        2 => Stage::sequence_bias([(vec![count * 5], 9.0 * share), (vec![1, count], scale)]),
        3 => Stage::suppress_tokens(0..count * 12),
        4 => Stage::frequency_penalty(-9.0 * share),
        _ => Stage::dry(Dry::new(scale).allowed_length(1)),
    }
}

/// Chains that begin with edits, perhaps a temperature, and a cut or another temperature.
fn chains(scale: impl Strategy<Value = f32> + Clone) -> impl Strategy<Value = Chain> {
    let edits = vec((0u8..6, 0f32..1.0, scale.clone(), 0u32..60), 0..3);
    let cut = (select(&[0u8, 1, 2, 3, 4, 15, 16, 18][..]), 0f32..1.0, 1usize..60);
    let later = vec((prop_oneof![0u8..22, Just(4), Just(18)], 0f32..1.0, scale.clone(), 0usize..60), 0..3);
    let parts = (edits, proptest::option::of(scale), cut, later, 0u8..6, vec(0u32..700, 0..300));
    parts.prop_map(|(edits, temperature, (cut, share, count), later, last, prompt)| {
        let mut stages: Vec<_> =
            edits.into_iter().map(|(index, share, scale, count)| edit(index, share, scale, count)).collect();
        stages.extend(temperature.map(Stage::temp));
        stages.push(stage(cut, share, if cut == 18 { 0.001 + share * share } else { 0.0 }, count));
        stages.extend(later.into_iter().map(|(index, share, scale, count)| stage(index, share, scale, count)));
        stages.extend(
            [Stage::xtc(0.5, 0.1), Stage::mirostat(3.0, 0.1, 20), Stage::adaptive_p(0.3, 0.9)]
                .into_iter()
                .nth(last.into()),
        );
        let mut chain = chain(stages);
        chain.start(&prompt);
        chain
    })
}

/// A mask that allows every `stride`-th token.
fn mask_of(vocab_size: usize, stride: usize) -> TokenMask {
    let mut mask = TokenMask::new(vocab_size);
    for token in (0..vocab_size as TokenId).step_by(stride) {
        mask.set(token, true);
    }
    mask
}

proptest! {
    #![proptest_config(proptest_config(1500))]

    #[test]
    fn lists_give_the_tokens_that_whole_rows_give(
        chain in chains(0.3f32..3.0),
        row in rows(),
        stride in proptest::option::of(1usize..9),
    ) {
        compare(chain, &[&row[..]; 3], stride.map(|stride| mask_of(row.len(), stride)).as_ref());
    }

    #[test]
    fn lists_give_the_same_on_extreme_rows_and_settings(chain in chains(select(EXTREMES)), row in wild_rows(), copies in 1usize..30) {
        prop_assume!(!row.is_empty());
        compare(chain, &[&row.repeat(copies)[..]; 2], None);
    }
}

#[test]
fn usual_chains_need_one_small_transfer_for_a_real_row() {
    let rows: Vec<_> = (0..24).map(real_row).collect();
    let edits = [
        Stage::penalties(Penalties::new().repeat(1.3).frequency(0.5)),
        Stage::logit_bias([(40_000, 12.0), (198, BAN)]),
        Stage::suppress_tokens((0..49_152).step_by(5)),
    ];
    for stages in [vec![Stage::temp(0.0)], Preset::LlamaCpp.defaults()] {
        for edit in edits.iter().cloned().map(Some).chain([None]) {
            let transfers = compare(chain(edit.into_iter().chain(stages.clone())), &rows, None);
            assert_eq!(transfers.len(), rows.len(), "{stages:?}");
            assert!(transfers.iter().all(|transfer| !transfer.is_whole_row && transfer.bytes <= 2048));
        }
    }
}

#[test]
fn a_mask_is_applied_on_the_device() {
    let transfers = compare(chain(Preset::Transformers.defaults()), &[real_row(1)], Some(&mask_of(49_152, 100)));
    assert!(matches!(transfers[..], [Transfer { is_whole_row: false, .. }]));
}

/// Chains with no cut to a number of tokens, in the orders of both libraries.
fn open_chains() -> [Vec<Stage>; 8] {
    [
        vec![],
        vec![Stage::temp(0.7)],
        vec![Stage::temp(0.005)],
        vec![Stage::top_p(0.9), Stage::temp(0.7)],
        vec![Stage::temp(1.2), Stage::top_p(0.6)],
        vec![Stage::min_p(0.05), Stage::temp(1.5)],
        vec![Stage::top_p(0.95), Stage::min_p(0.1), Stage::temp(0.8)],
        vec![Stage::temp(0.7), Stage::top_p(0.9), Stage::min_p(0.05)],
    ]
}

/// Like [`compare`], but it only samples, and reads each token's log-probability as a strategy does.
fn compare_draws(chain: Chain, rows: &[&[f32]]) -> Vec<Transfer> {
    let run = |model: &mut dyn Model| {
        let plain = Plain::new(chain.clone(), Stopper::new(rows.len()));
        Decoder::new(model).generate(&[0], plain).unwrap().sequences
    };
    let model = || scripted_model(rows[0].len(), |tokens| rows[tokens.len() - 1].to_vec());
    let mut device = OnDevice::new(model());
    assert_eq!(run(&mut device), run(&mut model()));
    device.transfers().take()
}

#[test]
fn a_temperature_top_p_and_min_p_need_one_small_transfer_for_a_real_row() {
    let rows: Vec<_> = (0..24).map(real_row).collect();
    let penalties = Stage::penalties(Penalties::new().repeat(1.3).frequency(0.5));
    for stages in open_chains() {
        for edit in [None, Some(penalties.clone())] {
            let transfers = compare_draws(chain(edit.into_iter().chain(stages.clone())), &rows);
            assert_eq!(transfers.len(), rows.len(), "{stages:?}");
            assert!(transfers.iter().all(|transfer| !transfer.is_whole_row && transfer.bytes <= 2048));
        }
    }
}

#[test]
fn a_token_at_the_edge_of_top_p_is_settled_from_the_row() {
    // The tokens above the sixth hold exactly half.
    let row = [1.0; 10];
    let transfers = compare_draws(chain([Stage::top_p(0.5)]), &[&row[..]; 60]);
    let whole_rows = transfers.iter().filter(|transfer| transfer.is_whole_row).count();
    assert!((1..30).contains(&whole_rows), "{whole_rows}");
}

#[test]
fn a_cut_that_no_list_settles_reads_the_row() {
    for cut in [Stage::typical(0.9), Stage::min_p(1e-9)] {
        let transfers = compare(chain([cut]), &[real_row(2)], None);
        assert!(transfers.iter().any(|transfer| transfer.is_whole_row));
    }
}
