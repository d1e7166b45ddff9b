//! Streams, cancelling, and threads.

use decode_engine::{Event, FinishReason, Request};
use serde_json::json;

use crate::{answer, engine, request, results, saying};

#[test]
fn the_events_of_a_stream_add_up_to_its_answer() {
    let mut engine = engine();
    for keys in [json!({"top_logprobs": 2, "stop": "zz"}), json!({"top_logprobs": 2, "num_beams": 2})] {
        let events: Vec<_> = engine.stream(request(&keys)).unwrap().map(Result::unwrap).collect();
        let sequence = &events.last().unwrap().answer().unwrap().sequences[0];
        assert_eq!(events.iter().map(Event::text).collect::<String>(), sequence.text);
        assert_eq!(events.iter().map(Event::tokens).collect::<Vec<_>>().concat(), sequence.tokens);
        assert_eq!(events.iter().map(Event::logprobs).collect::<Vec<_>>().concat(), sequence.logprobs);
        assert_eq!(events.iter().map(Event::top_logprobs).collect::<Vec<_>>().concat(), sequence.top_logprobs);
    }
}

#[test]
fn the_deltas_of_every_sequence_add_up_to_it() {
    let mut engine = engine();
    for (keys, streams) in [
        (json!({"num_return_sequences": 11, "temperature": 3, "seed": 1, "stop": "e", "token_healing": true}), true),
        (json!({"num_return_sequences": 3, "num_beams": 3}), false),
        (json!({"choices": ["a", "the river"]}), false),
    ] {
        let events: Vec<_> = engine.stream(request(&keys).top_logprobs(2)).unwrap().map(Result::unwrap).collect();
        let (last, earlier) = events.split_last().unwrap();
        for (index, sequence) in last.answer().unwrap().sequences.iter().enumerate() {
            let deltas = || events.iter().flat_map(Event::deltas).filter(|delta| delta.index == index);
            assert_eq!(deltas().map(|delta| &*delta.text).collect::<String>(), sequence.text);
            assert_eq!(deltas().flat_map(|delta| delta.tokens.clone()).collect::<Vec<_>>(), sequence.tokens);
            assert_eq!(
                deltas().flat_map(|delta| delta.top_logprobs.clone()).collect::<Vec<_>>(),
                sequence.top_logprobs
            );
            assert_eq!(deltas().position(|delta| delta.finish_reason.is_some()), Some(deltas().count() - 1));
            assert_eq!(earlier.iter().flat_map(Event::deltas).any(|delta| delta.index == index), streams);
        }
    }
}

#[test]
fn cancelling_returns_the_answer_so_far_with_the_text_that_was_held_back() {
    let mut engine = saying("QZQZQZ");
    let mut stream = engine.stream(request(&json!({"prompt_ids": [0], "stop": "Z!", "draft": "none"}))).unwrap();
    let shown: String = stream.by_ref().take(2).map(|event| event.unwrap().text().to_owned()).collect();
    stream.cancel();
    let last = stream.next().unwrap().unwrap();
    assert_eq!((&*shown, last.text(), last.answer().unwrap().text()), ("Q", "Z", "QZ"));
    assert_eq!(last.answer().unwrap().to_json()["sequences"][0]["finish_reason"], "cancelled");
    assert!(stream.next().is_none());
}

#[test]
fn every_kind_of_request_can_be_cancelled_at_any_step() {
    let mut engine = engine();
    for keys in [
        json!({}),
        json!({"num_beams": 3}),
        json!({"num_beams": 2, "force_words": ["a long way round"]}),
        json!({"num_return_sequences": 2, "do_sample": true}),
        json!({"token_healing": true, "prompt_logprobs": true}),
        json!({"regex": "[a-z]{200}"}),
    ] {
        for steps in 0..3 {
            let id = engine.submit(request(&keys).key("eos_token_id", json!([])).max_new_tokens(100)).unwrap();
            (0..steps).for_each(|_| _ = engine.step());
            let answer =
                engine.cancel(id).unwrap().into_outcome().unwrap().unwrap_or_else(|error| panic!("{keys}: {error}"));
            assert!(!answer.sequences.is_empty(), "{keys} after {steps}");
            assert!(answer.sequences.iter().all(|sequence| sequence.finish_reason == Some(FinishReason::Cancelled)));
            assert!(engine.is_idle() && engine.cancel(id).is_none());
        }
    }
}

#[test]
fn a_stream_keeps_the_events_of_other_requests_and_ends_its_own_when_dropped() {
    let mut engine = engine();
    let alone = answer(&mut engine, json!({}));
    let id = engine.submit(request(&json!({}))).unwrap();
    let long = json!({"max_new_tokens": 200, "eos_token_id": [], "draft": "none"});
    assert_eq!(engine.stream(request(&long)).unwrap().take(20).count(), 20);
    let [event] = &engine.step()[..] else { panic!("one request is left") };
    assert_eq!((event.id(), event.text(), results(event.answer().unwrap())), (id, alone.text(), results(&alone)));
    assert!(engine.is_idle());
}

#[test]
fn a_grammar_that_is_too_ambiguous_fails_only_its_own_request() {
    let handle = engine().spawn().unwrap();
    let long = json!({"max_new_tokens": 400, "min_new_tokens": 400});
    let beside = handle.submit(request(&long)).unwrap();
    let error = handle.generate(request(&long).key("lark", "start: s\ns: s s | \"a\" | \"b\"")).unwrap_err();
    assert!(error.to_string().contains("grammar"), "{error}");
    assert_eq!(beside.finish().unwrap().stats.generated_tokens, 400);
}

#[test]
fn an_engine_and_a_request_move_to_another_thread() {
    let (mut engine, request) =
        (engine(), Request::from_json(r#"{"id": 7, "prompt": "rain", "max_new_tokens": 2}"#).unwrap());
    let answer = std::thread::spawn(move || engine.generate(request)).join().unwrap().unwrap();
    assert_eq!(answer.to_json()["id"], 7);
}
