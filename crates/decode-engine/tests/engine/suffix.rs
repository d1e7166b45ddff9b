//! Filling in the middle.

use decode_engine::{Engine, FinishReason, Request};
use serde_json::{Value, json};

use crate::{answer, chat_engine, checkpoint_with, options, request, tiny, with};

/// The tiny Llama, four of whose tokens have these names.
fn engine_that_fills() -> Engine {
    let text = std::fs::read_to_string(tiny("llama/tokenizer.json")).unwrap();
    let mut tokenizer: Value = serde_json::from_str(&text).unwrap();
    let names = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>"];
    let model = tokenizer["model"].as_object_mut().unwrap();
    let vocabulary = model["vocab"].as_object_mut().unwrap();
    vocabulary.retain(|_, id| id.as_u64() < Some(380));
    vocabulary.extend(names.iter().zip(380..).map(|(&name, id)| (name.into(), json!(id))));
    let merges = model["merges"].as_array_mut().unwrap();
    merges.truncate(merges.len() - names.len());
    let added = tokenizer["added_tokens"].as_array_mut().unwrap();
    for (name, id) in names.iter().zip(380..) {
        added.push(with(&added[0], json!({"id": id, "content": name})));
    }
    Engine::open_with(checkpoint_with(&[("tokenizer.json", &tokenizer.to_string())]).path(), &options()).unwrap()
}

#[test]
fn a_suffix_asks_for_the_middle_in_the_models_own_tokens() {
    let mut engine = engine_that_fills();
    for (prompt, suffix) in [("the river", " market"), ("", "rain"), ("rain", ""), ("a<|fim_middle|>", "<|eos|>")] {
        let [before, after] = [prompt, suffix].map(|text| engine.tokenizer().tokenize(text).unwrap());
        let ids = [vec![0, 380], before, vec![381], after, vec![382]].concat();
        let keys = json!({"prompt": prompt, "suffix": suffix});
        let (filled, by_ids) =
            (answer(&mut engine, keys.clone()), json!({"prompt_ids": ids, "eos_token_id": [1, 383]}));
        assert_eq!(filled.sequences, answer(&mut engine, by_ids).sequences, "{keys}");
        let shown = format!("<|fim_prefix|>{prompt}<|fim_suffix|>{suffix}<|fim_middle|>");
        assert!(engine.render_prompt(&request(&keys)).unwrap().ends_with(&shown));
    }
}

#[test]
fn the_start_of_another_file_ends_the_middle() {
    let (mut engine, keys) = (engine_that_fills(), json!({"suffix": "rain", "logit_bias": {"383": 99}}));
    let mut reason = |keys| answer(&mut engine, keys).sequences[0].finish_reason;
    assert_eq!(reason(keys.clone()), Some(FinishReason::EndToken));
    assert_eq!(reason(with(&keys, json!({"eos_token_id": []}))), Some(FinishReason::Length));
}

#[test]
fn a_suffix_is_refused_where_it_would_be_lost() {
    let mut engine = chat_engine();
    let suffix = Request::new().key("suffix", "rain");
    for (request, key) in [
        (suffix.clone().prompt("a"), "suffix"),
        (suffix.clone().prompt_ids(&[5]), "suffix"),
        (suffix.clone().messages(&[json!({"role": "user", "content": "a"})]), "suffix"),
        (suffix.clone().prompt("a").system("b"), "system"),
        (suffix.clone().prompt("a").key("token_healing", true), "token_healing"),
    ] {
        assert_eq!(engine.submit(request).unwrap_err().key(), Some(key));
    }
    // Editors send an empty suffix at the end of a file, where any model can simply go on.
    assert_eq!(engine.render_prompt(&Request::new().prompt("rain").key("suffix", "")).unwrap(), "rain");
}
