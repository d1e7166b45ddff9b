//! The decoder: prompts, batches, limits and failures.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use decode_core::testing::{HashLogits, Recorder, scripted_model};
use decode_core::{
    Decoder, Error, FinishReason, FnModel, Greedy, Limits, Model, Output, Plain, Result, Stopper, TokenId, TokenTable,
    row,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const VOCAB: usize = 7;

fn model(limits: Limits) -> FnModel<impl FnMut(&[TokenId]) -> Result<Vec<f32>>> {
    FnModel::with_limits(limits, |tokens| Ok(HashLogits::new(3, VOCAB).row(tokens)))
}

fn plain(count: usize) -> Plain {
    Plain::new(Greedy, Stopper::new(count))
}

fn oracle(prompt: &[TokenId], count: usize) -> Vec<TokenId> {
    let mut tokens = prompt.to_vec();
    for _ in 0..count {
        tokens.push(row::argmax(&HashLogits::new(3, VOCAB).row(&tokens)).unwrap());
    }
    tokens.split_off(prompt.len())
}

fn together(decoder: &mut Decoder<impl Model>, requests: &[(Vec<TokenId>, usize)]) -> Vec<Result<Output>> {
    let (mut batch, mut ended) = (decoder.batch(), Vec::new());
    for (prompt, count) in requests {
        batch.submit(prompt, plain(*count)).unwrap();
        if count % 2 == 1 {
            ended.extend(batch.step());
        }
    }
    while !batch.is_empty() {
        ended.extend(batch.step());
    }
    ended.sort_by_key(|&(id, _)| id);
    ended.into_iter().map(|(_, outcome)| outcome).collect()
}

#[test]
fn a_second_turn_evaluates_only_its_new_tokens() {
    let mut decoder = Decoder::new(Recorder::new(model(Limits::new(VOCAB))));
    let first = decoder.generate(&[1, 2, 3], plain(4)).unwrap();
    let chat = [&[1, 2, 3][..], &first.sequences[0].tokens, &[5, 5]].concat();
    let second = decoder.generate(&chat, plain(2)).unwrap();
    assert_eq!(second.sequences[0].tokens, oracle(&chat, 2));
    // The answer's last token was never evaluated, so it is new as well.
    assert_eq!(decoder.model().calls(), [3, 1, 1, 1, 3, 1]);
    assert_eq!((second.stats.cached_tokens, second.stats.model_calls), (6, 2));
}

#[test]
fn requests_that_arrive_together_share_their_prefix() {
    for nodes_per_call in [3, 99] {
        let mut decoder = Decoder::new(Recorder::new(model(Limits::new(VOCAB).nodes_per_call(nodes_per_call))));
        let (mut batch, mut ended) = (decoder.batch(), Vec::new());
        let prompts = [2, 3, 4].map(|own| [&[1; 10][..], &[own, own]].concat());
        let ids = prompts.each_ref().map(|prompt| batch.submit(prompt, plain(6)).unwrap());
        while !batch.is_empty() {
            ended.extend(batch.step());
        }
        drop(batch);
        for (index, (id, output)) in ended.into_iter().enumerate() {
            let output = output.unwrap();
            assert_eq!((id, &output.sequences[0].tokens), (ids[index], &oracle(&prompts[index], 6)));
            assert_eq!(output.stats.cached_tokens, if index == 0 { 0 } else { 10 });
        }
        assert_eq!(decoder.model().calls().iter().sum::<usize>(), 10 + 3 * (2 + 5));
    }
}

#[test]
fn chats_that_take_turns_are_remembered_as_far_as_asked() {
    for (memory, cached) in [(0, 0), (1, 0), (3, 2)] {
        let mut decoder = Decoder::new(model(Limits::new(VOCAB))).remember(memory);
        let stats = [[1, 1, 1], [2, 2, 2], [1, 1, 1]].map(|prompt| decoder.generate(&prompt, plain(2)).unwrap().stats);
        assert_eq!(stats[2].cached_tokens, cached);
        assert!(decoder.model().table().leaves().len() <= memory);
    }
}

#[test]
fn dropping_a_stream_between_prompt_chunks_keeps_what_was_done() {
    let mut decoder = Decoder::new(model(Limits::new(VOCAB).nodes_per_call(4)));
    assert_eq!(decoder.stream(&[1; 20], plain(3)).unwrap().take(2).count(), 2);
    let output = decoder.generate(&[1; 20], plain(3)).unwrap();
    assert_eq!((&output.sequences[0].tokens, output.stats.cached_tokens), (&oracle(&[1; 20], 3), 8));
}

#[test]
fn a_cancelled_request_frees_its_nodes_and_leaves_the_others() {
    let mut decoder = Decoder::new(model(Limits::new(VOCAB)));
    let mut batch = decoder.batch();
    let [cancelled, kept] = [[1], [2]].map(|prompt| batch.submit(&prompt, plain(2)).unwrap());
    assert!(batch.step().is_empty() && batch.cancel(cancelled) && !batch.cancel(cancelled));
    let (ended, output) = batch.step().remove(0);
    assert_eq!((ended, &output.unwrap().sequences[0].tokens), (kept, &oracle(&[2], 2)));
    drop(batch);
    assert_eq!(decoder.into_model().table().len(), 2);
}

#[test]
fn a_step_on_slices_needs_one_begin_and_rows_of_its_width() {
    let mut plain = plain(1);
    assert!(matches!(plain.step(&[0.0]), Err(Error::NotBegun)));
    plain.begin(&[0], 2).unwrap();
    assert!(matches!(plain.begin(&[0], 2), Err(Error::AlreadyBegun)));
    assert!(matches!(plain.step(&[0.0]), Err(Error::RowWidth { values: 1, width: 2 })));
    assert_eq!(plain.step(&[0.0, 1.0]).unwrap(), 1);
    assert!(matches!(std::thread::spawn(move || plain.step(&[0.0; 2])).join().unwrap(), Err(Error::Finished)));
}

#[test]
fn bad_prompts_are_refused_before_the_model_runs() {
    let mut decoder = Decoder::new(Recorder::new(model(Limits::new(VOCAB).context(5))));
    assert!(matches!(decoder.generate(&[], plain(1)), Err(Error::EmptyPrompt)));
    assert!(matches!(decoder.generate(&[7], plain(1)), Err(Error::UnknownToken { token: 7, vocab_size: VOCAB })));
    assert!(matches!(decoder.generate(&[1; 6], plain(1)), Err(Error::ContextExceeded { tokens: 6, context: 5 })));
    let unknown_end = Plain::new(Greedy, Stopper::new(1).end_tokens([9]));
    assert!(matches!(decoder.generate(&[1], unknown_end), Err(Error::UnknownToken { token: 9, .. })));
    assert!(decoder.model().calls().is_empty());
}

#[test]
fn the_context_and_the_clock_end_a_sequence() {
    let mut decoder = Decoder::new(model(Limits::new(VOCAB).context(5)));
    for (prompt, stopper, len, reason) in [
        (&[1; 3][..], Stopper::new(99), 2, FinishReason::Length),
        (&[1; 5], Stopper::new(99), 0, FinishReason::Length),
        (&[1], Stopper::new(0), 0, FinishReason::Length),
        (&[1], Stopper::new(99).max_time(Duration::ZERO), 1, FinishReason::Time),
    ] {
        let sequence = decoder.generate(prompt, Plain::new(Greedy, stopper)).unwrap().sequences.remove(0);
        assert_eq!((sequence.tokens.len(), sequence.finish_reason), (len, Some(reason)));
    }
}

#[test]
fn a_full_cache_ends_only_the_newest_request() {
    let mut decoder = Decoder::new(model(Limits::new(VOCAB).capacity(12)));
    let outcomes = together(&mut decoder, &[(vec![1, 2], 9), (vec![3, 4], 9)]);
    assert_eq!(outcomes[0].as_ref().unwrap().sequences[0].tokens, oracle(&[1, 2], 9));
    assert!(outcomes[1].as_ref().is_err_and(Error::is_out_of_room));
}

#[test]
fn a_strategys_error_ends_only_its_request() {
    let mut decoder = Decoder::new(scripted_model(2, |tokens| vec![if tokens[0] == 0 { f32::NAN } else { 1.0 }; 2]));
    let outcomes = together(&mut decoder, &[(vec![1], 5), (vec![0], 5)]);
    assert_eq!(outcomes[0].as_ref().unwrap().sequences[0].tokens, [0; 5]);
    assert!(matches!(outcomes[1], Err(Error::NothingToPick)));
}

#[test]
fn the_decoder_outlives_a_failure_of_the_model() {
    let rows = Cell::new(0);
    let mut decoder = Decoder::new(FnModel::new(VOCAB, |tokens| match rows.replace(rows.get() + 1) {
        2 => Err(Error::other("the device was lost")),
        _ => Ok(HashLogits::new(3, VOCAB).row(tokens)),
    }));
    assert_eq!(decoder.generate(&[1, 2], plain(5)).unwrap_err().to_string(), "the device was lost");
    assert_eq!(decoder.generate(&[1, 2], plain(5)).unwrap().sequences[0].tokens, oracle(&[1, 2], 5));
    assert_eq!(decoder.model().table().len(), 6);
}

#[test]
fn a_token_past_the_vocabulary_of_a_padded_row_has_no_text() {
    let vocabulary: TokenTable = (0..1000).map(|id| format!("{id} ")).collect();
    let model =
        scripted_model(1024, |tokens| (0..1024).map(|id| f32::from(id == [1010, 5][tokens.len() % 2])).collect());
    let plain = Plain::new(Greedy, Stopper::new(3).text(Arc::new(vocabulary)));
    let pieces: Result<Vec<_>> = Decoder::new(model).stream(&[0], plain).unwrap().collect();
    assert_eq!(pieces.unwrap(), ["5 ", "", "5 "]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn each_request_of_a_batch_gets_its_own_answer(
        requests in vec((vec(0..2u32, 1..9), 0..7usize), 1..6),
        (nodes, rows, memory) in (1..9usize, 1..4usize, 0..3usize),
    ) {
        let limits = Limits::new(VOCAB).nodes_per_call(nodes).rows_per_call(rows);
        let outcomes = together(&mut Decoder::new(model(limits)).remember(memory), &requests);
        for ((prompt, count), outcome) in requests.iter().zip(outcomes) {
            prop_assert_eq!(&outcome.unwrap().sequences[0].tokens, &oracle(prompt, *count));
        }
    }
}
