//! Queries about rows, and how few transfers from a device answer them.

use decode_core::row::LogSoftmax;
use decode_core::testing::{HashLogits, OnDevice, scripted_model};
use decode_core::{
    BestLogits, Decoder, Error, Greedy, Logprobs, Model, Node, Plain, Prefetched, Prompt, RowQuery, Rows, Scheduler,
    Stopper, TokenId, TokenMask,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const WIDTH: usize = 300;

fn full_sort(query: &RowQuery<'_>, row: &[f32]) -> BestLogits {
    let is_allowed = |token| query.mask().is_none_or(|mask| mask.allows(token));
    let mut tokens: Vec<_> = (0..).zip(row.iter().copied()).collect();
    tokens.retain(|&(token, logit)| is_allowed(token) && logit > f32::NEG_INFINITY);
    // The sort is stable, so the lower id wins a tie.
    tokens.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap());
    tokens.truncate(query.count);
    BestLogits::new(tokens, row.len(), LogSoftmax::new(row))
}

/// Masks that are shorter and longer than a row, of which some include others.
fn masks() -> Vec<TokenMask> {
    let every = |(stride, vocab_size): (usize, usize)| {
        let mut mask = TokenMask::new(vocab_size);
        for token in (0..vocab_size as TokenId).step_by(stride) {
            mask.set(token, true);
        }
        mask
    };
    [(2, WIDTH), (4, WIDTH), (2, 40), (3, 1000), (50, WIDTH), (1, 0)].map(every).into()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn prefetched_answers_agree_with_a_full_sort_whatever_was_asked_before(
        rows in vec(vec(select(&[f32::NAN, f32::NEG_INFINITY, f32::INFINITY, -0.0, 0.0, 1.0, 2.5][..]), WIDTH), 2),
        asked in vec((0..2usize, 0..200usize, 0..9usize), 1..12),
        announced in 0..4usize,
    ) {
        let masks = masks();
        let queries: Vec<_> = asked.iter().map(|&(row, count, mask)| RowQuery::new(row, count).masked(masks.get(mask))).collect();
        let mut device = OnDevice::new(scripted_model(WIDTH, |tokens| rows[tokens[0] as usize].clone()));
        let transfers = device.transfers();
        let on_device = device.extend(&[Node::new(0, None), Node::new(1, None)]).unwrap();
        let announced = announced.min(queries.len());
        let mut prefetched = Prefetched::new(on_device, &queries[..announced]).unwrap();
        prefetched.best(&queries[..announced]).unwrap();
        prop_assert_eq!(transfers.take().len(), 1);

        for batch in queries.chunks(3) {
            let expected: Vec<_> = batch.iter().map(|query| full_sort(query, &rows[query.row])).collect();
            prop_assert_eq!(prefetched.best(batch).unwrap(), expected);
            prop_assert!(transfers.take().len() <= 1);
        }
        prefetched.best(&queries).unwrap();
        prop_assert_eq!(transfers.take(), []);
    }
}

#[test]
fn a_row_that_has_been_read_answers_without_another_transfer() {
    let mut device = OnDevice::new(HashLogits::new(1, WIDTH).model());
    let transfers = device.transfers();
    let mut rows = Prefetched::new(device.extend(&[Node::new(0, None)]).unwrap(), &[]).unwrap();
    rows.row(0).unwrap();
    assert_eq!(transfers.take().len(), 2);
    assert_eq!(RowQuery::new(0, WIDTH).ask(&mut rows).unwrap().tokens().len(), WIDTH);
    assert_eq!(transfers.take(), []);
    assert!(matches!(RowQuery::new(1, 1).ask(&mut rows), Err(Error::RowCount { expected: 2, actual: 1 })));
}

#[test]
fn greedy_requests_with_log_probabilities_share_one_transfer_a_step() {
    let logits = HashLogits::new(2, WIDTH);
    let device = OnDevice::new(logits.clone().model());
    let transfers = device.transfers();
    let mut schedulers = [Box::new(device) as Box<dyn Model>, Box::new(logits.model())].map(|model| {
        let mut scheduler = Scheduler::new(Decoder::new(model));
        for top in [0, 5, 100] {
            let plain = Plain::new(Greedy, Stopper::new(4)).logprobs(Logprobs::default().top(top));
            scheduler.submit(Prompt::new([top as TokenId, 8, 9]).logprobs(top == 5), plain).unwrap();
        }
        scheduler
    });
    while !schedulers[0].is_empty() {
        let [from_lists, from_rows] = schedulers.each_mut().map(|scheduler| {
            let outputs = scheduler.step().into_iter().filter_map(|update| update.outcome).map(Result::unwrap);
            outputs.map(|output| (output.sequences, output.prompt_logprobs)).collect::<Vec<_>>()
        });
        assert_eq!(from_lists, from_rows);
        let [transfer] = transfers.take()[..] else { panic!("a step makes exactly one transfer") };
        assert!(!transfer.is_whole_row && transfer.bytes <= 2048 * transfer.rows);
    }
}
