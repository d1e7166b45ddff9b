//! The decoder: prompts, batches, limits and failures.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use decode_core::testing::{HashLogits, Recorder, finish_all, scripted_model};
use decode_core::{
    Decoder, Error, FinishReason, FnModel, Greedy, Limits, Model, Output, Plain, Prompt, Result, Scheduler, Stopper,
    TokenId, TokenTable,
};

use crate::support::{VOCAB, greedy_tokens, model, plain};

fn together(decoder: Decoder<impl Model>, requests: &[(Vec<TokenId>, usize)]) -> Vec<Result<Output>> {
    let mut scheduler = Scheduler::new(decoder);
    for (prompt, count) in requests {
        scheduler.submit(Prompt::new(&prompt[..]), plain(*count)).unwrap();
    }
    finish_all(&mut scheduler)
}

#[test]
fn a_second_turn_evaluates_only_its_new_tokens() {
    let mut decoder = Decoder::new(Recorder::new(model(Limits::new(VOCAB))));
    let first = decoder.generate(&[1, 2, 3], plain(4)).unwrap();
    let chat = [&[1, 2, 3][..], &first.sequences[0].tokens, &[5, 5]].concat();
    let second = decoder.generate(&chat, plain(2)).unwrap();
    assert_eq!(second.sequences[0].tokens, greedy_tokens(&chat, 2));
    // The answer's last token was never evaluated, so it is new as well.
    assert_eq!(decoder.model().calls(), [3, 1, 1, 1, 3, 1]);
    assert_eq!((second.stats.cached_tokens, second.stats.model_calls), (6, 2));
}

#[test]
fn requests_that_arrive_together_share_their_prefix() {
    for nodes_per_call in [3, 99] {
        let mut model = Recorder::new(model(Limits::new(VOCAB).nodes_per_call(nodes_per_call)));
        let requests = [2, 3, 4].map(|own| ([&[1; 10][..], &[own, own]].concat(), 6));
        for (index, output) in together(Decoder::new(&mut model), &requests).into_iter().enumerate() {
            let output = output.unwrap();
            assert_eq!(output.sequences[0].tokens, greedy_tokens(&requests[index].0, 6));
            assert_eq!(output.stats.cached_tokens, if index == 0 { 0 } else { 10 });
        }
        assert_eq!(model.calls().iter().sum::<usize>(), 10 + 3 * (2 + 5));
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
    assert_eq!((&output.sequences[0].tokens, output.stats.cached_tokens), (&greedy_tokens(&[1; 20], 3), 8));
}

#[test]
fn a_cancelled_request_frees_its_nodes_and_leaves_the_others() {
    let mut scheduler = Scheduler::new(Decoder::new(model(Limits::new(VOCAB)))).remember(1);
    let [cancelled, _] = [[1], [2]].map(|prompt| scheduler.submit(Prompt::new(prompt), plain(2)).unwrap());
    scheduler.step();
    assert!(scheduler.cancel(cancelled).is_some() && scheduler.cancel(cancelled).is_none());
    assert_eq!(finish_all(&mut scheduler).remove(0).unwrap().sequences[0].tokens, greedy_tokens(&[2], 2));
    assert_eq!(scheduler.model().table().len(), 2);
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
fn a_strategys_error_ends_only_its_request() {
    let decoder = Decoder::new(scripted_model(2, |tokens| vec![if tokens[0] == 0 { f32::NAN } else { 1.0 }; 2]));
    let outcomes = together(decoder, &[(vec![1], 5), (vec![0], 5)]);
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
    assert_eq!(decoder.generate(&[1, 2], plain(5)).unwrap().sequences[0].tokens, greedy_tokens(&[1, 2], 5));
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
