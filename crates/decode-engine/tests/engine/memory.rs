//! A request takes no more memory than it was admitted with, and requests together stay within the engine's bound.

use allocation_counter::{measure, opt_out};
use decode_core::testing::HashLogits;
use decode_core::{FnModel, Limits, Model, Node, NodeId, Result, Rows};
use decode_engine::{Engine, Error, FinishReason, Request};
use serde_json::{Value, json};

use crate::{END, answer, engine, request, results, with};

/// Wide enough for a list of the vocabulary's size in each sample to show.
const WIDE: usize = 4096;

/// A model whose own memory is not counted, as a runner bounds that.
struct Uncounted<M>(M);

impl<M: Model> Model for Uncounted<M> {
    fn limits(&self) -> Limits {
        self.0.limits()
    }

    fn extend(&mut self, nodes: &[Node]) -> Result<&mut dyn Rows> {
        let mut rows = None;
        opt_out(|| rows = Some(self.0.extend(nodes)));
        rows.unwrap()
    }

    fn retain(&mut self, tips: &[NodeId]) -> Result<()> {
        let mut retained = Ok(());
        opt_out(|| retained = self.0.retain(tips));
        retained
    }
}

fn wide_engine() -> Engine {
    let logits = HashLogits::new(1, WIDE);
    let rows: Vec<_> = (0..16).map(|token| logits.row(&[token])).collect();
    let model = || {
        let rows = rows.clone();
        let row = move |tokens: &[u32]| Ok(rows[(tokens[tokens.len() - 1] as usize + tokens.len()) % 16].clone());
        FnModel::with_limits(Limits::new(WIDE).context(8192), row)
    };
    let tokenizer = engine().tokenizer().clone();
    let mut engine = Engine::new(Uncounted(model()), tokenizer.clone(), &[END]);
    engine = engine.draft_model(Uncounted(model()), &*tokenizer).unwrap();
    // The tables that all requests share are made on first use.
    answer(&mut engine, json!({"draft_size": 4, "temperature": 1}));
    engine
}

/// The bytes that the engine sets aside for a request.
fn admitted_bytes(engine: Engine, request: &Request) -> (Engine, usize) {
    let mut engine = engine.request_memory(0);
    let Err(Error::TooLarge { bytes, .. }) = engine.submit(request.clone()) else { panic!("nothing fits in 0 bytes") };
    (engine.request_memory(bytes), bytes)
}

#[test]
fn a_request_stays_within_what_it_was_admitted_with() {
    let long_prompt: Vec<_> = (0..4000).map(|place| place * place % 380 + 3).collect();
    let bad_words: Vec<_> = (0..20_000).map(|word| [word % 4000 + 9, word / 4000]).collect();
    let choices: Vec<_> = (0..256).map(|number| format!("{number} a")).collect();
    let samples = |count: usize, keys: Value| with(&json!({"num_return_sequences": count, "do_sample": true}), keys);
    let schema = json!({"type": "array", "items": {"type": "string", "maxLength": 9}, "minItems": 99});
    let cases = [
        json!({"prompt": null, "prompt_ids": long_prompt, "prediction": "the river ".repeat(900)}),
        json!({"max_new_tokens": 600, "draft": "ngram", "draft_size": 2}),
        samples(2, json!({"top_logprobs": 1024, "max_new_tokens": 40, "draft": "none"})),
        samples(200, json!({"prompt_ids": long_prompt, "repetition_penalty": 2, "max_new_tokens": 2, "draft": "none"})),
        samples(40, json!({"prompt_ids": long_prompt, "max_new_tokens": 2})),
        samples(100, json!({"bad_words_ids": bad_words, "max_new_tokens": 1, "draft": "none"})),
        samples(40, json!({"verify": "rejection", "draft_size": 8})),
        samples(30, json!({"json_schema": schema, "max_new_tokens": 40, "draft": "none", "stop": "zz"})),
        json!({"num_beams": 40, "num_return_sequences": 40, "top_logprobs": 100}),
        json!({"num_beams": 60, "max_new_tokens": 30, "json_schema": schema}),
        json!({"num_beams": 200, "max_new_tokens": 4, "prompt_ids": long_prompt, "no_repeat_ngram_size": 2}),
        json!({"prompt_ids": long_prompt[..400], "prompt_logprobs": true, "top_logprobs": 1024, "max_new_tokens": 0, "draft": "none"}),
        json!({"choices": choices, "top_logprobs": 384}),
    ];
    let mut shared = wide_engine();
    for (case, keys) in cases.iter().enumerate() {
        let request = request(&with(keys, json!({"eos_token_id": [], "seed": 1})));
        let (mut engine, bytes) = admitted_bytes(shared, &request);
        let peak = measure(|| {
            engine.submit(request).unwrap();
            // The events pile up, as those of a slow reader do.
            let mut events = Vec::new();
            while !engine.is_idle() {
                events.extend(engine.step());
            }
            let answer = events.last().unwrap().answer().unwrap_or_else(|| panic!("{case}: {events:?}"));
            serde_json::to_writer(std::io::sink(), answer).unwrap();
        });
        assert!(peak.bytes_max as usize <= bytes, "case {case} took {} bytes of {bytes}", peak.bytes_max);
        shared = engine;
    }
}

#[test]
fn requests_wait_for_memory_and_get_the_answers_that_they_get_alone() {
    let keys = json!({"num_return_sequences": 3, "do_sample": true, "seed": 1, "regex": "[a-z]{40}"});
    let (mut engine, bytes) = admitted_bytes(engine(), &request(&keys));
    let alone = results(&answer(&mut engine, keys.clone()));
    let too_large = engine.submit(request(&keys).top_logprobs(5)).unwrap_err();
    assert!(matches!(too_large, Error::TooLarge { limit, .. } if limit == bytes), "{too_large}");

    let ids = [0, 1, 2, 3].map(|_| engine.submit(request(&keys)).unwrap());
    assert!(!engine.has_room());
    let cancelled = engine.cancel(ids[2]).unwrap().into_outcome().unwrap().unwrap().sequences;
    assert_eq!(cancelled.len(), 3);
    assert!(cancelled.iter().all(|cut| cut.finish_reason == Some(FinishReason::Cancelled) && cut.constraint_unmet));
    let mut order = Vec::new();
    while !engine.is_idle() {
        for event in engine.step() {
            order.push(event.id());
            assert!(event.answer().is_none_or(|answer| results(answer) == alone) && event.error().is_none());
        }
    }
    order.dedup();
    assert_eq!(order, [ids[0], ids[1], ids[3]]);
}

#[test]
fn small_requests_overtake_one_that_waits_for_memory_but_never_delay_it() {
    let plain = |tokens: usize| request(&json!({"draft": "none", "eos_token_id": [], "max_new_tokens": tokens}));
    let large = plain(20).key("id", "a".repeat(8 << 20));
    let (engine, large_bytes) = admitted_bytes(engine(), &large);
    let (engine, small_bytes) = admitted_bytes(engine, &plain(60));
    let mut engine = engine.request_memory(large_bytes + small_bytes * 3 / 2);

    let requests = [large.clone(), large.clone(), large.key("max_time", 0), plain(2), plain(60), plain(60)];
    let ids = requests.map(|request| engine.submit(request).unwrap());
    let mut ended = Vec::new();
    while !engine.is_idle() {
        for event in engine.step() {
            let place = ids.iter().position(|&id| id == event.id()).unwrap();
            ended.extend(event.answer().map(|answer| (place, answer.stats.generated_tokens)));
        }
    }
    assert_eq!(ended, [(2, 0), (3, 2), (0, 20), (1, 20), (4, 60), (5, 60)]);
}

#[test]
fn a_text_that_fits_the_context_is_refused_if_splitting_it_would_take_too_much() {
    let model = FnModel::with_limits(Limits::new(WIDE).context(20_000), |_| unreachable!());
    let mut engine = Engine::new(model, engine().tokenizer().clone(), &[]).request_memory(5 << 20);
    let text = " the".repeat(15_000);
    for request in [Request::new().prompt(&text), Request::new().prompt("a").key("prediction", &*text)] {
        assert!(matches!(engine.submit(request), Err(Error::TooLarge { bytes: 6_000_000, .. })));
    }
}
