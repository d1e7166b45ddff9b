//! The endpoints that generate nothing.

use serde_json::json;

use crate::client::{CHAT, asking};
use crate::{Served, TOKENIZER, tiny};

#[test]
fn the_model_is_listed_while_the_engine_runs() {
    let served = Served::new(tiny());
    let model = served.get("/v1/models").ok()["data"][0].take();
    assert_eq!((&model["id"], &model["max_model_len"]), (&json!("tiny/llama"), &json!(512)));
    assert_eq!(served.get("/v1/models/tiny%2Fllama").ok(), model);
    served.get("/health").ok();
    served.engine.shutdown();
    for reply in [served.get("/health"), served.post(CHAT, &asking(CHAT, "Hi", json!({})))] {
        assert_eq!((reply.status, reply.header("retry-after")), (503, Some("1")));
    }
}

#[test]
fn tokens_go_both_ways() {
    let (served, text) = (Served::new(tiny()), "the rivér");
    let tokens = |body| served.post("/tokenize", &body).ok()["tokens"].take();
    assert_eq!(tokens(json!({"prompt": text, "model": "any"})), json!(TOKENIZER.encode(text).unwrap()));
    let bare = tokens(json!({"content": text}));
    assert_eq!(served.post("/detokenize", &json!({"tokens": bare})).ok()["content"], text);
    assert_eq!(tokens(json!({"content": "ö", "with_pieces": true}))[0]["piece"], json!([0xc3]));
    assert_eq!(served.post("/detokenize", &json!({"tokens": [384]})).status, 400);

    let chat = asking(CHAT, text, json!({"max_new_tokens": 1}));
    assert_eq!(served.post("/tokenize", &chat).ok()["count"], served.post(CHAT, &chat).ok()["usage"]["prompt_tokens"]);
}

#[test]
fn metrics_add_up_the_answers() {
    let served = Served::new(tiny());
    let body = asking(CHAT, "Hi", json!({"limit": 20, "ignore_eos": true, "draft_size": 4}));
    let stats = [(); 2].map(|()| served.post(CHAT, &body).ok()["stats"].take());
    let counters = [
        ("prompt_tokens", "prompt"),
        ("cached_tokens", "cached"),
        ("generated_tokens", "generated"),
        ("drafted", "drafted"),
        ("accepted", "accepted"),
    ];
    for (field, name) in counters {
        let total: f64 = stats.iter().map(|stats| stats[field].as_f64().unwrap()).sum();
        assert!(total > 0.0 && served.metric(&format!("decode_{name}_tokens_total")) == total, "{field}");
    }
    assert_eq!(served.metric(&format!(r#"decode_requests_total{{outcome="ok",route="{CHAT}",status="200"}}"#)), 2.0);
    assert_eq!(served.metric("decode_time_to_first_token_seconds_count"), 2.0);
    assert!(served.metric("decode_cache_tokens") > 20.0);
}
