//! A request's own keys win over every default that they contradict.

use decode_engine::{Key, Request};
use serde_json::{Value, json};

use crate::{answer, engine, request, results, with};

fn read(keys: &Value) -> Request {
    Request::from_json(&keys.to_string()).unwrap()
}

/// Each is a good request by itself, and together they use every rule.
fn settings() -> Vec<Value> {
    let chat = json!([{"role": "user", "content": "a"}]);
    vec![
        json!({}),
        json!({"prompt_ids": [1]}),
        json!({"messages": chat, "tools": [{}]}),
        json!({"messages": [{"role": "system", "content": "a"}]}),
        json!({"chat": false}),
        json!({"system": "a", "split_special_tokens": true, "continue_final_message": true}),
        json!({"token_healing": true}),
        json!({"suffix": "a"}),
        json!({"truncate": "oldest_turns", "split_special_tokens": false}),
        json!({"temperature": 0}),
        json!({"temperature": 1.5, "top_p": 0.5, "num_return_sequences": 5}),
        json!({"do_sample": false}),
        json!({"do_sample": true, "sampler_order": "llama.cpp"}),
        json!({"chain": [], "num_return_sequences": 2}),
        json!({"repetition_penalty": 2, "min_new_tokens": 2, "logprobs_mode": "processed"}),
        json!({"num_beams": 1}),
        json!({"num_beams": 3}),
        json!({"num_beams": 4, "num_return_sequences": 4, "length_penalty": 2, "early_stopping": true}),
        json!({"num_beams": 4, "num_beam_groups": 2, "diversity_penalty": 1}),
        json!({"num_beams": 2, "do_sample": true, "top_k": 5}),
        json!({"force_words": ["a"]}),
        json!({"json_schema": {}, "lenient_schema": true, "grammar_after": "a"}),
        json!({"regex": "a"}),
        json!({"choices": ["a"]}),
        json!({"draft": "none"}),
        json!({"draft": "ngram", "draft_size": 4, "draft_branching": 2}),
        json!({"verify": "rejection"}),
        json!({"prediction": "a"}),
    ]
}

#[test]
fn a_good_request_stays_good_and_whole_under_any_good_defaults() {
    let prompt = Request::new().prompt("rain");
    let pairs =
        settings().into_iter().flat_map(|first| settings().into_iter().map(move |second| (first.clone(), second)));
    let is_good = |keys: &Value| read(keys).with_defaults(&prompt).check().is_ok();
    let defaults: Vec<_> = pairs.map(|(first, second)| with(&first, second)).filter(is_good).collect();
    assert!(settings().iter().all(is_good) && defaults.len() > 200);
    for own in settings() {
        let own_request = read(&own).with_defaults(&prompt);
        for flags in &defaults {
            let merged = own_request.clone().with_defaults(&read(flags));
            merged.check().unwrap_or_else(|error| panic!("{own} over {flags}: {error}"));
            assert!(Key::ALL.iter().all(|&key| merged.has(key) || !own_request.has(key)), "{own} over {flags}");

            let is_prompt = |key: Key| matches!(key, Key::Prompt | Key::PromptIds | Key::Messages);
            let has_prompt = Key::ALL.iter().any(|&key| is_prompt(key) && !flags[key.name()].is_null());
            if !has_prompt && own["do_sample"] != false && is_good(&with(flags, own.clone())) {
                let is_kept = |&key: &Key| merged.has(key) || flags[key.name()].is_null();
                assert!(Key::ALL.iter().all(is_kept), "{own} contradicts nothing in {flags}");
            }
        }
    }
}

#[test]
fn the_answer_is_that_of_the_keys_and_the_defaults_that_are_left() {
    let cases = [
        // The defaults, the request's own keys, and the defaults that are left.
        (json!({"temperature": 1.5, "top_k": 9, "num_return_sequences": 2}), json!({"do_sample": false}), json!({})),
        (json!({"chain": [], "stop": "e"}), json!({"do_sample": false}), json!({"stop": "e"})),
        (json!({"temperature": 1.5}), json!({"chain": [{"type": "top_k", "k": 3}]}), json!({})),
        (json!({"top_p": 0.5, "draft": "ngram", "temperature": 2}), json!({"num_beams": 2}), json!({"temperature": 2})),
        (json!({"regex": "[0-9]+"}), json!({"token_healing": true}), json!({})),
        (json!({"num_beams": 3, "length_penalty": 2}), json!({"top_p": 0.99}), json!({})),
        (json!({"lenient_schema": true, "grammar_after": "a"}), json!({}), json!({})),
    ];
    let mut engine = engine();
    for (defaults, own, left) in cases {
        let own = with(&own, json!({"seed": 1}));
        let got = engine.generate(request(&own).with_defaults(&read(&defaults))).unwrap();
        assert_eq!(results(&got), results(&answer(&mut engine, with(&left, own.clone()))), "{own} over {defaults}");
    }
}

#[test]
fn a_conflict_within_the_defaults_or_within_the_request_is_still_refused() {
    for (defaults, own, key) in [
        (json!({"length_penalty": 2}), json!({}), "length_penalty"),
        (json!({"num_beams": 2, "top_p": 0.5}), json!({"stop": "a"}), "top_p"),
        (json!({"num_beams": 4}), json!({"num_beam_groups": 3}), "num_beam_groups"),
        (json!({"seed": 1}), json!({"chain": [], "top_k": 2}), "top_k"),
    ] {
        assert_eq!(request(&own).with_defaults(&read(&defaults)).check().unwrap_err().key(), Some(key));
    }
}
