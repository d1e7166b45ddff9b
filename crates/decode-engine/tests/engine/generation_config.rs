//! A generation config gives defaults, as transformers reads them.

use decode_engine::{Engine, Request};
use serde_json::json;

use crate::{answer, checkpoint_with, engine, options, results, with};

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
