//! A generation config gives defaults, as transformers reads them.

use decode_engine::{Engine, Request};
use serde_json::{Value, json};

use crate::{answer, checkpoint_with, engine, options, request, results, with};

#[test]
fn a_config_means_the_keys_that_transformers_would_use() {
    let sampling = json!({"do_sample": true, "temperature": 3, "top_p": 0.99, "repetition_penalty": 1.2});
    let cases = [
        // The config, the request's own keys, and the keys that they stand for together.
        (sampling.clone(), json!({}), with(&sampling, json!({"top_k": 50}))),
        (sampling.clone(), json!({"top_k": 0, "top_p": 1}), with(&sampling, json!({"top_p": 1}))),
        (sampling.clone(), json!({"do_sample": false}), json!({"repetition_penalty": 1.2})),
        (sampling.clone(), json!({"chain": []}), json!({"chain": [], "repetition_penalty": 1.2})),
        (sampling.clone(), json!({"num_beams": 2}), with(&sampling, json!({"top_k": 50, "num_beams": 2}))),
        (sampling, json!({"choices": ["a", "b"]}), json!({"choices": ["a", "b"]})),
        (json!({"temperature": 3, "top_k": 9, "length_penalty": 2}), json!({}), json!({})),
        (json!({"top_k": 9}), json!({"temperature": 3}), json!({"temperature": 3, "top_k": 9})),
        (
            json!({"num_beams": 3, "top_p": 0.5, "length_penalty": 2}),
            json!({}),
            json!({"num_beams": 3, "length_penalty": 2}),
        ),
        (json!({"num_beams": 3, "num_return_sequences": 2}), json!({"num_beams": 1}), json!({})),
        (json!({"stop_strings": ["e"], "pad_token_id": 2, "guidance_scale": 1.0}), json!({}), json!({"stop": "e"})),
    ];
    let mut engine = engine();
    for (config, own, expected) in cases {
        let got = answer(&mut engine, with(&own, json!({"generation_config": config, "seed": 4})));
        assert_eq!(results(&got), results(&answer(&mut engine, with(&expected, json!({"seed": 4})))), "{config} {own}");
    }
}

#[test]
fn a_config_can_bound_the_whole_length_and_suppress_tokens() {
    let mut engine = engine();
    let request = Request::new().prompt_ids(&[5, 6, 7]).key("eos_token_id", json!([]));
    let mut tokens =
        |config| engine.generate(request.clone().key("generation_config", config)).unwrap().sequences.remove(0).tokens;
    let free = tokens(json!({"max_length": 8}));
    assert_eq!(free.len(), 5);
    assert!(!tokens(json!({"max_length": 8, "suppress_tokens": [free[0]]})).contains(&free[0]));
    assert_eq!(tokens(json!({"max_length": 8, "max_new_tokens": 2})), free[..2]);
}

#[test]
fn the_models_own_config_applies_only_when_it_is_asked_for() {
    let config = json!({"do_sample": true, "temperature": 3, "top_k": 20, "chat_format": "a publisher's note"});
    let folder = checkpoint_with(&[("generation_config.json", &config.to_string())]);
    let mut engine = Engine::open_with(folder.path(), &options()).unwrap();
    let mut run = |keys| results(&answer(&mut engine, with(&keys, json!({"seed": 4}))));
    assert_eq!(run(json!({"generation_config": "model"})), run(json!({"temperature": 3, "top_k": 20})));
    assert_ne!(run(json!({"generation_config": "model"})), run(json!({})));
}

fn engine_with(config: &Value) -> Engine {
    engine().generation_config(config.as_object().unwrap().clone())
}

#[test]
fn the_models_bans_hold_unless_a_request_replaces_them() {
    let first = |engine: &mut Engine, keys| answer(engine, keys).sequences[0].tokens[0];
    let best = first(&mut engine(), json!({}));
    for (name, bans) in [
        ("suppress_tokens", json!([best, 9999])),
        ("begin_suppress_tokens", json!([best])),
        ("bad_words_ids", json!([[best], [3, 9999]])),
    ] {
        let engine = &mut engine_with(&json!({name: bans, "penalty_alpha": 0.6, "do_sample": true, "max_length": 2}));
        for keys in [json!({}), json!({"top_k": 1}), json!({"num_beams": 2}), json!({"generation_config": {}})] {
            assert_ne!(first(engine, keys.clone()), best, "{name} with {keys}");
        }
        assert_eq!(results(&answer(engine, json!({}))), results(&answer(engine, json!({}))));
        assert_eq!(first(engine, json!({"generation_config": {name: []}})), best);
        answer(engine, json!({"choices": ["a"]}));
    }
}

#[test]
fn a_chat_app_can_take_only_the_models_way_of_sampling() {
    let sampling = json!({"do_sample": true, "temperature": 3, "top_k": 20, "repetition_penalty": 1.5});
    let config = with(&sampling, json!({"max_new_tokens": 1, "min_length": 400, "num_beams": 2, "penalty_alpha": 0.6}));
    for (config, own, expected) in [
        (&config, json!({}), sampling.clone()),
        (&config, json!({"temperature": 2}), with(&sampling, json!({"temperature": 2}))),
        (&config, json!({"do_sample": false}), json!({"repetition_penalty": 1.5})),
        (&config, json!({"force_words": ["a"]}), json!({"force_words": ["a"], "repetition_penalty": 1.5})),
        (&config, json!({"generation_config": {}}), json!({})),
        (&json!({"temperature": 3}), json!({}), json!({})),
        (&json!({}), json!({"temperature": 9}), json!({"temperature": 9})),
    ] {
        let got = engine_with(config).generate(request(&own).seed(4).model_sampling()).unwrap();
        assert_eq!(results(&got), results(&answer(&mut engine(), with(&expected, json!({"seed": 4})))), "{own}");
    }
}
