//! What is refused, and how it is named.

use decode_engine::{Backend, Engine, Error, LoadOptions, Quantization, Request};
use serde_json::{Value, json};

use crate::{VOCAB_SIZE, answer, chat_engine, checkpoint_with, engine, options, request, results, scripted, tiny};

#[test]
fn a_bad_key_is_named_before_any_token_and_the_others_run_on() {
    let user = json!({"role": "user", "content": "a"});
    let bad = [
        ("system", json!({"system": 3})),
        ("system", json!({"system": "a", "prompt_ids": [1]})),
        ("system", json!({"system": "a", "chat": false})),
        ("system", json!({"system": "a", "messages": [{"role": "system", "content": "b"}]})),
        ("messages", json!({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]})),
        ("messages", json!({"messages": vec![&user; 20_000]})),
        ("messages", json!({"messages": [{"role": "a".repeat(1 << 20), "content": ""}]})),
        ("tools[0]", json!({"tools": ["a"]})),
        ("chat_template_kwargs", json!({"chat_template_kwargs": {"messages": []}})),
        ("split_special_tokens", json!({"split_special_tokens": true, "prompt_ids": [1]})),
        ("regex", json!({"token_healing": true, "regex": "a"})),
        ("scope", json!({"scope": "a".repeat(5000)})),
        ("generation_config", json!({"generation_config": "file.json"})),
        ("generation_config.top_pp", json!({"generation_config": {"top_pp": 0.5}})),
        ("generation_config.top_p", json!({"generation_config": {"top_p": "high"}})),
        ("generation_config.penalty_alpha", json!({"generation_config": {"penalty_alpha": 0.6}})),
        ("generation_config.max_length", json!({"generation_config": {"max_length": 2}, "max_new_tokens": null})),
        ("presence_penalty", json!({"presence_penalty": "1"})),
        ("logit_bias", json!({"logit_bias": {"the": 1}})),
        ("logit_bias", json!({"logit_bias": {"5": "1"}})),
        ("logit_bias", json!({"logit_bias": {"384": 1}})),
        ("top_h", json!({"top_h": 0})),
        ("top_h", json!({"top_h": 0.4, "chain": []})),
        ("chain[1]", json!({"chain": [{"type": "temp", "t": 1}, {"type": "suppress_tokens", "tokens": [384]}]})),
        ("num_return_sequences", json!({"num_return_sequences": 2})),
        ("num_return_sequences", json!({"num_return_sequences": 0, "do_sample": true})),
        ("num_return_sequences", json!({"num_return_sequences": 2000, "do_sample": true})),
        ("num_beam_groups", json!({"num_beams": 4, "num_beam_groups": 2, "diversity_penalty": 1, "do_sample": true})),
        ("temperature", json!({"num_beams": 2, "temperature": 0})),
        ("choices", json!({"choices": []})),
        ("choices", json!({"choices": vec!["a"; 5000]})),
        ("regex", json!({"choices": ["a"], "regex": "a"})),
        ("num_beams", json!({"choices": ["a"], "num_beams": 2})),
        ("logit_bias", json!({"choices": ["a"], "logit_bias": {"5": 1}})),
        ("logprobs_mode", json!({"choices": ["a"], "logprobs_mode": "processed"})),
        ("seed", json!({"seed": 1e30})),
        ("draft", json!({"draft": "model"})),
        ("grammar_after", json!({"grammar_after": "a"})),
        ("grammar_after", json!({"grammar_after": "", "regex": "a"})),
        ("lenient_schema", json!({"lenient_schema": true, "regex": "a"})),
        ("json_schema", json!({"json_schema": {"type": "array", "uniqueItems": true}})),
        ("top_logprobs", json!({"top_logprobs": -1})),
        ("top_logprobs", json!({"top_logprobs": 5000})),
        ("logprobs_mode", json!({"logprobs_mode": "cooked"})),
        ("prompt_logprobs", json!({"prompt_logprobs": 1})),
        ("draft_branching", json!({"verify": "rejection", "draft_branching": 2})),
    ];
    let mut engine = chat_engine();
    let alone = results(&answer(&mut engine, json!({})));
    engine.submit(request(&json!({}))).unwrap();
    engine.step();
    let defaults = Request::new().prompt("rain");
    for (key, keys) in bad {
        let submitted =
            Request::from_json(&keys.to_string()).and_then(|bad| engine.submit(bad.with_defaults(&defaults)));
        let error = submitted.expect_err(key);
        assert!(error.key() == Some(key) && error.to_string().contains(key), "{key}: {error}");
    }
    let mut answers = Vec::new();
    while !engine.is_idle() {
        answers.extend(engine.step().iter().filter_map(|event| event.answer().map(results)));
    }
    assert_eq!(answers, [alone]);
}

#[test]
fn a_hint_is_given_only_for_a_near_name_or_another_engines() {
    let hints = [
        ("temprature", Some("temperature")),
        ("Top-P", Some("top_p")),
        ("max_tokens", Some("max_new_tokens")),
        ("n", Some("num_return_sequences")),
        ("stream", None),
        ("model", None),
        ("user", None),
    ];
    for (key, expected) in hints {
        let error = Request::from_json(&json!({key: 1}).to_string()).unwrap_err();
        assert!(matches!(&error, Error::UnknownKey { hint, .. } if hint.as_deref() == expected), "{error}");
    }
}

#[test]
fn builders_are_checked_as_json_is() {
    let request = Request::new().prompt("rain");
    assert_eq!(request.clone().temperature(f64::NAN).check().unwrap_err().key(), Some("temperature"));
    assert_eq!(engine().submit(request.key("top_q", 1)).unwrap_err().key(), Some("top_q"));
    assert!(matches!(Request::new().check(), Err(Error::NoPrompt)));
}

#[test]
fn a_bad_value_counts_until_it_is_replaced() {
    let bad = Request::new().prompt("rain").key("stop", json!([3])).key("bad_words_ids", json!([[1, "a"]]));
    assert_eq!(bad.check().unwrap_err().key(), Some("stop"));
    let bad = bad.stop(&["."]);
    assert_eq!(bad.check().unwrap_err().key(), Some("bad_words_ids[0][1]"));
    bad.clone().key("bad_words_ids", Value::Null).check().unwrap();

    assert_eq!(Request::new().with_defaults(&bad).check().unwrap_err().key(), Some("bad_words_ids[0][1]"));
    Request::new().key("bad_words_ids", json!([[1]])).with_defaults(&bad).check().unwrap();
}

#[test]
fn tools_are_refused_by_a_template_that_would_leave_them_out() {
    let folder = checkpoint_with(&[("chat_template.jinja", "No tools here. {{ messages[0].content }}")]);
    let mut engine = Engine::open_with(folder.path(), &options()).unwrap();
    let chat = json!({"messages": [{"role": "user", "content": "a"}]});
    let error = engine.submit(request(&chat).tools(&[json!({"name": "rain"})])).unwrap_err();
    assert!(error.key() == Some("tools") && error.to_string().contains("chat template"), "{error}");
    assert_eq!(engine.render_prompt(&request(&json!({"tools": [{}]}))).unwrap_err().key(), Some("tools"));
    engine.submit(request(&chat).tools(&[])).unwrap();
}

#[test]
fn repeated_keys_and_oversized_requests_are_refused_as_they_are_read() {
    let repeated = Request::from_json(r#"{"chain": [{"type": "top_k", "k": 1, "k": 40}]}"#).unwrap_err();
    assert!(repeated.to_string().contains(r#""k" is given twice"#), "{repeated}");
    let huge = Request::from_json(&format!("{{\"prompt_ids\": [{}1]}}", "1,".repeat(600_000))).unwrap_err();
    assert!(huge.key() == Some("prompt_ids") && huge.to_string().contains("500000"), "{huge}");
}

#[test]
fn a_long_text_is_refused_without_being_tokenized_whole() {
    let model =
        decode_core::FnModel::with_limits(decode_core::Limits::new(VOCAB_SIZE).context(40_000), |_| unreachable!());
    let mut engine = Engine::new(model, engine().tokenizer().clone(), &[]);
    let error = engine.submit(Request::new().prompt("é".repeat(100_000))).unwrap_err();
    assert!(matches!(error, Error::PromptTooLong { tokens: 40_001..100_000, context: 40_000, is_exact: false, .. }));
    engine.submit(Request::new().prompt(" the".repeat(39_000))).unwrap();
}

#[test]
fn nothing_to_pick_names_the_settings_or_the_weights() {
    let keys = json!({"regex": "1 1 1 1 1", "no_repeat_ngram_size": 2});
    for beams in [1, 2] {
        let error = engine().generate(request(&keys).key("num_beams", beams)).unwrap_err();
        assert!(
            matches!(&error, Error::NothingAllowed { keys } if keys == &["regex", "no_repeat_ngram_size"]),
            "{error}"
        );
        let mut broken = scripted(|_| vec![f32::NAN; VOCAB_SIZE]);
        for keys in [&keys, &json!({}), &json!({"prompt_logprobs": true, "max_new_tokens": 0})] {
            assert!(matches!(broken.generate(request(keys).key("num_beams", beams)), Err(Error::NanLogits)));
        }
    }
}

#[test]
fn a_request_that_cannot_fit_names_the_setting() {
    let mut engine = Engine::open_with(tiny("llama"), &options().context(40)).unwrap();
    for keys in [
        json!({"prompt_ids": vec![5; 41]}),
        json!({"num_beams": 64}),
        json!({"num_return_sequences": 8, "do_sample": true, "eos_token_id": []}),
    ] {
        let error = engine.generate(request(&keys)).unwrap_err();
        assert!(error.with_flags().contains(" --context") && !error.to_string().contains("--"), "{error}");
    }
    assert_eq!(answer(&mut engine, json!({"eos_token_id": []})).stats.generated_tokens, 12);
}

#[test]
fn a_prompt_that_is_too_long_names_the_option_only_where_that_helps() {
    for (model, helps) in [("llama", false), ("../families/phi3", true)] {
        let mut engine = Engine::open_with(tiny(model), &options()).unwrap();
        let long = Request::new().prompt_ids(&vec![5; engine.context() + 1]);
        let error = engine.submit(long.clone()).unwrap_err();
        assert_eq!(error.to_string().ends_with("raise context"), helps, "{error}");
        let mut raised = Engine::open_with(tiny(model), &options().context(engine.context() + 9)).unwrap();
        assert_eq!(raised.submit(long).is_ok(), helps);
    }
}

#[test]
fn a_load_option_that_would_be_ignored_is_refused() {
    for (option, options) in [
        ("gpu_layers", options().gpu_layers(1)),
        ("revision", options().revision("v2")),
        ("backend", options().backend(Backend::LlamaCpp)),
        ("quantize", LoadOptions::new().backend(Backend::Flex).quantize(Quantization::Q8_0)),
        ("threads", options().backend(Backend::Wgpu)),
        ("context", options().context(0)),
        ("draft_model", options().draft_model(tiny("none"))),
    ] {
        let error = Engine::open_with(tiny("llama"), &options).unwrap_err();
        assert!(error.to_string().starts_with(option) && !error.to_string().contains("--"), "{error}");
        assert!(error.with_flags().starts_with(&format!("--{}", option.replace('_', "-"))), "{error}");
    }
}

#[test]
fn a_null_key_is_not_set_even_if_it_is_unknown() {
    let nulls = json!({"parsed": null, "max_tokens": null, "top_p": null, "generation_config": {"notes": null}});
    assert_eq!(results(&answer(&mut engine(), nulls)), results(&answer(&mut engine(), json!({}))));
}

#[test]
fn json_may_be_nested_as_deep_as_the_limit_says() {
    for (open, close) in [("[", "]"), ("{\"a\":", "}")] {
        let nested = |levels: usize| {
            let id = format!("{}1{}", open.repeat(levels - 1), close.repeat(levels - 1));
            Request::from_json(&format!(r#"{{"prompt": "a", "max_new_tokens": 1, "id": {id}}}"#))
        };
        engine().generate(nested(128).unwrap()).unwrap().to_json();
        for levels in [129, 100_000] {
            assert!(nested(levels).unwrap_err().to_string().contains("limit of 128 levels"));
        }
    }
}
