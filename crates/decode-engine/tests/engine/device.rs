//! On a model whose rows stay on a device, the answers are the same, and a step takes one small transfer.

use decode_checkpoint::Checkpoint;
use decode_core::Model;
use decode_core::testing::{HashLogits, OnDevice, Transfers};
use decode_engine::Engine;
use serde_json::{Value, json};

use crate::same_answer::{methods, outputs, with_output};
use crate::{END, VOCAB_SIZE, answer, request, results, tiny, with};

/// An engine on the host, and one with the same logits on a device.
fn engines(vocab_size: usize) -> (Engine, Engine, Transfers) {
    fn engine(model: impl Model + Send + 'static) -> Engine {
        Engine::new(model, Checkpoint::open(tiny("llama")).unwrap().tokenizer().clone(), &[END])
    }
    // The logits depend on the last token alone, so that the text repeats and drafts are accepted.
    let model = || {
        let logits = HashLogits::new(5, vocab_size).scale(3.0);
        decode_core::testing::scripted_model(vocab_size, move |tokens| logits.row(&[tokens[tokens.len() - 1] % 7]))
    };
    let device = OnDevice::new(model());
    let transfers = device.transfers();
    (engine(model()), engine(device), transfers)
}

/// The requests that must not read a row.
fn listed_requests() -> Vec<Value> {
    let llama_cpp =
        json!({"sampler_order": "llama.cpp", "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8, "seed": 1});
    let mut requests = Vec::new();
    let edits = json!({"repetition_penalty": 1.2, "logit_bias": {"9": 5}});
    let uncut = json!({"temperature": 0.9, "top_k": 0, "seed": 1});
    let top_p = with(&uncut, json!({"top_p": 0.9, "presence_penalty": 0.5}));
    for method in [json!({}), llama_cpp.clone(), with(&llama_cpp, edits), uncut.clone(), top_p] {
        for draft in [json!({"draft": "none"}), json!({"draft": "ngram", "draft_size": 4}), json!({"draft_size": 7})] {
            requests.push(with(&method, draft));
        }
    }
    requests.extend([
        with(&llama_cpp, json!({"num_return_sequences": 3, "logprobs_mode": "processed"})),
        with(&llama_cpp, json!({"regex": "[a-z ]{30}", "draft": "none"})),
        json!({"generation_config": {"do_sample": true, "suppress_tokens": [5, 6]}, "seed": 2, "prompt_logprobs": true}),
        with(&uncut, json!({"regex": "[a-z ]{30}", "draft": "none"})),
        json!({"token_healing": true}),
        json!({"num_beams": 4}),
        json!({"num_beams": 4, "no_repeat_ngram_size": 2, "min_new_tokens": 9, "repetition_penalty": 1.3}),
        json!({"choices": ["the river", "the market", "rain"]}),
    ]);
    requests.iter().map(|keys| with(keys, json!({"top_logprobs": 5}))).collect()
}

#[test]
fn every_kind_of_request_gets_the_answer_that_whole_rows_give() {
    let (mut host, mut device, _) = engines(VOCAB_SIZE);
    for method in methods().into_iter().chain(listed_requests()) {
        for output in outputs() {
            let keys = with(&with_output(&method, output), json!({"seed": 3}));
            assert_eq!(
                results(&answer(&mut device, keys.clone())),
                results(&answer(&mut host, keys.clone())),
                "{keys}"
            );
        }
    }
}

#[test]
fn a_step_takes_one_transfer_of_at_most_two_kilobytes_a_row_alone_or_in_a_batch() {
    let (_, engine, transfers) = engines(2000);
    let mut engine = engine.batch_size(64);
    let requests = listed_requests();
    let mut accepted = 0;
    for batch in requests.chunks(1).chain([&requests[..]]) {
        for keys in batch {
            engine.submit(request(keys)).unwrap();
        }
        while !engine.is_idle() {
            for event in engine.step() {
                let stats = event.into_outcome().map(|outcome| outcome.unwrap().stats);
                accepted += stats.and_then(|stats| stats.drafts).map_or(0, |drafts| drafts.accepted());
            }
            let made = transfers.take();
            let [transfer] = made[..] else { panic!("{made:?} for {batch:?}") };
            assert!(!transfer.is_whole_row && transfer.bytes <= 2048 * transfer.rows, "{transfer:?} for {batch:?}");
        }
    }
    assert!(accepted > 0, "no draft was accepted, so no row below a root was asked for");
}
