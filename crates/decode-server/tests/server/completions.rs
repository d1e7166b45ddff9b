//! `/v1/completions`.

use decode_engine::Request;
use serde_json::{Value, json};

use crate::client::COMPLETIONS;
use crate::{Served, TOKENIZER, joined, list, picked, streamed, tiny, with};

#[test]
fn each_form_of_prompt_is_continued_without_the_template() {
    let (served, mut engine) = (Served::new(tiny()), tiny());
    let texts = ["the river", "a market"];
    let ids = texts.map(|text| TOKENIZER.encode(text).unwrap());
    let expected = ids.clone().map(|ids| engine.generate(Request::new().prompt_ids(&ids).max_new_tokens(5)).unwrap());
    for (prompt, count) in [(json!(texts[0]), 1), (json!(ids[0]), 1), (json!(texts), 2), (json!(ids), 2)] {
        let answer = served.post(COMPLETIONS, &json!({"prompt": prompt, "max_tokens": 5, "suffix": ""})).ok();
        let expected: Vec<_> = expected[..count].iter().map(|answer| answer.text()).collect();
        assert_eq!(picked(list(&answer["choices"]), "/text"), expected);
        assert_eq!(answer["usage"]["prompt_tokens"], ids[..count].concat().len());
    }
}

#[test]
fn streams_of_several_prompts_and_samples_add_up_to_the_whole() {
    let served = Served::new(tiny());
    for more in [json!({"echo": true}), json!({"logprobs": 2})] {
        let body = with(&json!({"prompt": ["the", "rivér"], "n": 2, "seed": 1, "max_tokens": 6}), more);
        let answer = served.post(COMPLETIONS, &body).ok();
        let chunks = picked(&served.post(COMPLETIONS, &streamed(&body)).events(), "/choices/0");
        assert_eq!(picked(list(&answer["choices"]), "/index"), [0, 1, 2, 3]);
        for choice in list(&answer["choices"]) {
            let own: Vec<_> = chunks.iter().filter(|chunk| chunk["index"] == choice["index"]).cloned().collect();
            assert_eq!(choice["text"], joined(&own, "/text"));
            for name in ["tokens", "token_logprobs", "top_logprobs", "text_offset"] {
                let flat = |choices: &[Value]| {
                    picked(choices, &format!("/logprobs/{name}")).iter().flat_map(list).cloned().collect::<Vec<_>>()
                };
                assert_eq!(flat(&own), flat(std::slice::from_ref(choice)));
            }
        }
    }
}

#[test]
fn an_echoed_prompt_is_scored_as_its_tokens_were_when_they_were_generated() {
    let (served, start) = (Served::new(tiny()), TOKENIZER.encode("the river").unwrap());
    let sampled = json!({"prompt": start, "temperature": 2, "seed": 3, "max_tokens": 6, "logprobs": 2});
    let generated = served.post(COMPLETIONS, &sampled).ok()["choices"][0]["logprobs"].take();
    let request = Request::new().prompt_ids(&start).temperature(2.0).seed(3).max_new_tokens(6);
    let whole = [start.clone(), served.engine.generate(request).unwrap().sequences.remove(0).tokens].concat();

    let scoring = json!({"prompt": whole, "echo": true, "max_tokens": 0, "logprobs": 2});
    let scored = served.post(COMPLETIONS, &scoring).ok()["choices"][0]["logprobs"].take();
    assert!(scored["token_logprobs"][0].is_null() && scored["top_logprobs"][0].is_null());
    for name in ["tokens", "token_logprobs", "top_logprobs"] {
        assert_eq!(list(&scored[name])[start.len()..], *list(&generated[name]), "{name}");
    }
}

#[test]
fn offsets_count_the_characters_of_the_text() {
    let body = json!({"prompt": "ö the", "echo": true, "logprobs": 0, "regex": "q", "max_tokens": 1});
    let choice = Served::new(tiny()).post(COMPLETIONS, &body).ok()["choices"][0].take();
    assert_eq!(choice["text"], "ö theq");
    assert_eq!(choice["logprobs"]["tokens"], json!(["<|bos|>", r"bytes:\xc3", r"bytes:\xb6", " the", "q"]));
    assert_eq!(choice["logprobs"]["text_offset"], json!([0, 0, 1, 1, 5]));
}

#[test]
fn a_suffix_is_filled_in_before() {
    let folder = crate::client::chat_model();
    let path = folder.path().join("tokenizer.json");
    let tokenizer = std::fs::read_to_string(&path).unwrap().replace("<|bos|>", "<|fim_prefix|>");
    std::fs::write(path, tokenizer.replace("<|eos|>", "<|fim_suffix|>").replace("<|pad|>", "<|fim_middle|>")).unwrap();
    let served = Served::new(decode_engine::Engine::open(folder.path()).unwrap());
    let answer = served.post(COMPLETIONS, &json!({"prompt": "a(", "suffix": ")", "max_tokens": 4})).ok();
    let request = Request::new().prompt("a(").key("suffix", ")").key("chat", false).max_new_tokens(4);
    assert!(served.engine.render(&request).unwrap().ends_with("a(<|fim_suffix|>)<|fim_middle|>"));
    assert_eq!(answer["choices"][0]["text"], served.engine.generate(request).unwrap().text());
}
