//! Speculation, batches and a full cache change nothing in an answer, whatever its keys.

use std::collections::BTreeMap;

use decode_engine::Engine;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{answer, checkpoint_with, options, request, results, with};

fn prompts() -> Vec<Value> {
    let tool = json!({"type": "function", "function": {"name": "rain"}});
    let open = json!([{"role": "user", "content": [{"type": "text", "text": "the"}]}, {"role": "assistant", "content": "the ri"}]);
    vec![
        json!({"chat": false}),
        json!({"system": "the river", "chat_template_kwargs": {"enable_thinking": false}}),
        json!({"prompt": "a <|pad|>", "split_special_tokens": true, "tools": [tool], "tool_choice": "none"}),
        json!({"messages": open, "continue_final_message": true}),
    ]
}

pub(crate) fn methods() -> Vec<Value> {
    let adaptive = json!([{"type": "top_h", "h": 0.9}, {"type": "adaptive_p", "target": 0.6}]);
    vec![
        json!({}),
        json!({"token_healing": true, "presence_penalty": 0.3}),
        json!({"temperature": 0.5, "top_h": 0.6, "frequency_penalty": -0.5, "logit_bias": {"261": 4}}),
        json!({"chain": adaptive}),
        json!({"top_k": 3, "num_return_sequences": 3}),
        json!({"generation_config": {"do_sample": true, "temperature": 0.3, "suppress_tokens": [5]}}),
        json!({"regex": "(the river|[0-9], ){2,9}", "do_sample": true, "min_new_tokens": 30}),
        json!({"regex": "(the market)+", "grammar_after": "e", "logit_bias": {"260": 9}}),
        json!({"json_schema": {"type": "array", "items": {"enum": ["the river"]}, "uniqueItems": true}, "lenient_schema": true}),
        json!({"choices": ["the river", "the market", "rain"]}),
        json!({"num_beams": 3, "num_return_sequences": 2, "do_sample": true, "top_p": 0.9, "token_healing": true}),
    ]
}

pub(crate) fn outputs() -> Vec<Value> {
    vec![
        json!({"top_logprobs": 3}),
        json!({"logprobs_mode": "processed"}),
        json!({"prompt_logprobs": true}),
        json!({"skip_special_tokens": false}),
        json!({"stop": ["rk", "<|pad|>"]}),
        json!({"scope": "a"}),
    ]
}

/// Choices have no processed log-probabilities.
pub(crate) fn with_output(method: &Value, output: Value) -> Value {
    let conflicts = !method["choices"].is_null() && !output["logprobs_mode"].is_null();
    if conflicts { method.clone() } else { with(method, output) }
}

fn requests() -> impl Strategy<Value = Value> {
    let parts = (select(prompts()), select(methods()), subsequence(outputs(), 0..=6), 0..4u64);
    parts.prop_map(|(prompt, method, outputs, seed)| {
        let base = with(&with(&prompt, method), json!({"seed": seed, "max_new_tokens": 20}));
        outputs.into_iter().fold(base, |request, keys| with_output(&request, keys))
    })
}

fn drafts() -> Vec<Value> {
    vec![
        json!({"draft": "none"}),
        json!({"draft": "recycle"}),
        json!({"prediction": "the river, the market, rain", "draft_size": 6}),
        json!({"draft": "recycle", "draft_size": 7}),
        json!({"draft": "ngram", "draft_size": 5, "draft_branching": 1}),
        json!({"draft": "model", "draft_size": 3}),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 40, ..ProptestConfig::default() })]

    #[test] // The small cache holds any one request, and seldom two.
    fn a_request_in_a_speculating_batch_gets_its_plain_answer(
        requests in vec((requests(), select(drafts())), 1..6),
        context in select(vec![170, 4096]),
        batch_size in 1..5usize,
    ) {
        let folder = checkpoint_with(&[]);
        let mut plain = Engine::open_with(folder.path(), &options()).unwrap();
        let options = options().context(context).draft_model(folder.path());
        let mut engine = Engine::open_with(folder.path(), &options).unwrap().batch_size(batch_size);

        let mut expected = BTreeMap::new();
        for (keys, draft) in requests {
            let drafted = if keys["num_beams"].is_null() { with(&keys, draft) } else { keys.clone() };
            let id = engine.submit(request(&drafted)).unwrap();
            expected.insert(id, (results(&answer(&mut plain, with(&keys, json!({"draft": "none"})))), drafted));
        }
        while !engine.is_idle() {
            for event in engine.step() {
                let id = event.id();
                if let Some(outcome) = event.into_outcome() {
                    let (alone, keys) = expected.remove(&id).unwrap();
                    prop_assert_eq!(results(&outcome.unwrap()), alone, "{}", keys);
                }
            }
        }
        prop_assert!(expected.is_empty());
    }
}
