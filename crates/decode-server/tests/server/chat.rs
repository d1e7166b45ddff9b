//! `/v1/chat/completions`.

use decode_engine::Request;
use serde_json::{Value, json};

use crate::client::{CHAT, asking};
use crate::{BUSY_REPLY, Served, city_schema, joined, list, picked, streamed, tiny, with};

fn with_tools(more: Value) -> Value {
    let tools = json!([{"type": "function", "function": {"name": "weather", "parameters": city_schema()}}]);
    asking(CHAT, "Hi", with(&json!({"tools": tools}), more))
}

fn content(served: &Served, more: Value) -> Value {
    served.post(CHAT, &asking(CHAT, "the river", more)).ok()["choices"][0]["message"]["content"].take()
}

#[test]
fn reasoning_text_and_calls_are_the_same_whole_and_streamed() {
    let (served, body) = (Served::saying(BUSY_REPLY), with_tools(json!({"stream_options": {"include_usage": true}})));
    let answer = served.post(CHAT, &body).ok();
    let (choice, usage) = (&answer["choices"][0], &answer["usage"]);
    let calls = list(&choice["message"]["tool_calls"]);
    assert_eq!(
        (&choice["message"]["reasoning_content"], &choice["finish_reason"]),
        (&json!("Rain?"), &json!("tool_calls"))
    );
    assert_eq!(choice["message"]["content"], "I’ll look.");
    assert_eq!(picked(calls, "/function/arguments"), [r#"{"city": "Oslo"}"#, r#"{"city": "Rome"}"#]);
    assert!((1..=5).contains(&usage["completion_tokens_details"]["reasoning_tokens"].as_u64().unwrap()));

    let reply = served.post(CHAT, &streamed(&body));
    let chunks = reply.events();
    assert!(reply.body.ends_with("data: [DONE]\n\n"));
    assert_eq!(chunks[0]["choices"][0]["delta"]["role"], "assistant");
    assert_eq!(joined(&chunks, "/choices/0/delta/reasoning_content"), "Rain?");
    assert_eq!(joined(&chunks, "/choices/0/delta/content"), "I’ll look.");
    let numbered = [0, 1].map(|index| with(&calls[index], json!({"index": index})));
    assert_eq!(picked(&chunks, "/choices/0/delta/tool_calls/0"), numbered);
    assert_eq!(picked(&chunks, "/choices/0/finish_reason"), ["tool_calls"]);
    let last = chunks.last().unwrap();
    assert_eq!((&last["choices"], &last["usage"]["prompt_tokens"]), (&json!([]), &usage["prompt_tokens"]));
    assert_eq!(last["usage"]["prompt_tokens_details"]["cached_tokens"], usage["prompt_tokens"].as_u64().unwrap() - 1);
}

#[test]
fn a_call_that_is_cut_off_is_never_given() {
    let served = Served::saying(BUSY_REPLY);
    let whole = served.post(CHAT, &with_tools(json!({}))).ok()["usage"]["completion_tokens"].as_u64().unwrap();
    let body = with_tools(json!({"limit": whole - 14}));
    let choice = served.post(CHAT, &body).ok()["choices"][0].take();
    assert_eq!((list(&choice["message"]["tool_calls"]).len(), &choice["finish_reason"]), (1, &json!("length")));
    let chunks = served.post(CHAT, &streamed(&body)).events();
    assert_eq!(picked(&chunks, "/choices/0/delta/tool_calls/0/function/arguments"), [r#"{"city": "Oslo"}"#]);
}

#[test]
fn a_schema_beside_tools_leaves_the_model_free_to_call() {
    let format = json!({"type": "json_schema", "json_schema": {"name": "place", "schema": city_schema()}});
    let served = Served::saying("<call>\n{\"name\": \"weather\", \"arguments\": {\"city\": \"Oslo\"}}\n</call>");
    let answer = served.post(CHAT, &with_tools(json!({"response_format": format, "limit": 99}))).ok();
    assert_eq!(answer["choices"][0]["finish_reason"], "tool_calls");
}

#[test]
fn only_the_allowed_tools_are_offered() {
    let tool = |name| json!({"type": "function", "function": {"name": name}});
    let choice = json!({"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [tool("b")]}});
    let served = Served::saying("Hi");
    served.post(CHAT, &asking(CHAT, "Hi", json!({"tools": [tool("a"), tool("b")], "tool_choice": choice}))).ok();
    assert_eq!(served.prompt(), r#"tool {"name": "b"}|user Hi|"#);
}

#[test]
fn labels_marks_and_a_billing_header_do_not_reach_the_model() {
    let header = json!({"type": "text", "text": "x-anthropic-billing-header: cch=1f;"});
    let rules = json!({"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}});
    let body = json!({
        "messages": [{"role": "system", "content": [header, rules]}, {"role": "user", "content": "Hi"}],
        "model": "gpt-4o", "user": "u", "metadata": {"a": "b"}, "store": true, "service_tier": "auto",
        "modalities": ["text"], "tools": [], "tool_choice": "auto", "parallel_tool_calls": false, "logprobs": false,
        "response_format": {"type": "text"}, "max_tokens": -1, "stop": null, "n": 1, "audio": null,
        "prediction": {"type": "content", "content": [{"type": "text", "text": "Hello"}]},
    });
    let served = Served::saying("Hello");
    let answer = served.post(CHAT, &body).ok();
    assert_eq!((&answer["model"], &answer["choices"][0]["finish_reason"]), (&json!("tiny/llama"), &json!("stop")));
    assert_eq!(served.prompt(), "system Be brief.|user Hi|");
}

#[test]
fn integers_of_any_length_reach_the_model() {
    let served = Served::saying("Hi");
    let tools = r#"[{"type": "function", "function": {"name": "f", "description": 18446744073709551617}}]"#;
    served
        .post_bytes(
            CHAT,
            format!(r#"{{"messages": [{{"role": "user", "content": "Hi"}}], "tools": {tools}}}"#).as_bytes(),
        )
        .ok();
    assert!(served.prompt().contains(": 18446744073709551617}"), "{}", served.prompt());
}

#[test]
fn logprobs_spell_the_message() {
    let (served, body) = (Served::saying("é!"), asking(CHAT, "Hi", json!({"logprobs": true, "top_logprobs": 2})));
    let places = served.post(CHAT, &body).ok()["choices"][0]["logprobs"]["content"].take();
    assert_eq!(picked(list(&places), "/token"), [r"bytes:\xc3", r"bytes:\xa9", "!"]);
    assert_eq!(picked(list(&places), "/bytes/0"), "é!".as_bytes());
    assert_eq!(picked(list(&places), "/top_logprobs/0/logprob"), picked(list(&places), "/logprob"));
    let chunks = picked(&served.post(CHAT, &streamed(&body)).events(), "/choices/0/logprobs/content");
    assert_eq!(chunks.iter().flat_map(list).cloned().collect::<Value>(), places);
}

#[test]
fn our_own_keys_give_the_answers_of_the_engine() {
    let (served, mut engine) = (Served::new(tiny()), tiny());
    let cases = [json!({"num_beams": 3}), json!({"regex": "[a-c]{4}"}), json!({"top_k": 9, "seed": 4, "min_p": 0.1})];
    for keys in cases.map(|keys| with(&keys, json!({"max_new_tokens": 6}))) {
        let request = Request::from_json(&keys.to_string()).unwrap().prompt("the river");
        assert_eq!(content(&served, keys), engine.generate(request).unwrap().text());
    }
    let ranked = |n| served.post(CHAT, &asking(CHAT, "Hi", json!({"choices": ["yes", "no", "so"], "n": n}))).ok();
    let (best, all) = (ranked(1)["choices"].take(), ranked(3)["choices"].take());
    assert_eq!(list(&best), &list(&all)[..1]);
    let total: f64 = picked(list(&all), "/probability").iter().filter_map(Value::as_f64).sum();
    assert!((total - 1.0).abs() < 1e-5, "{all}");
}

#[test]
fn samples_are_numbered_and_counted_together() {
    let (served, body) =
        (Served::new(tiny()), asking(CHAT, "Hi", json!({"n": 3, "seed": 1, "limit": 5, "ignore_eos": true})));
    let answer = served.post(CHAT, &body).ok();
    let texts = picked(list(&answer["choices"]), "/message/content");
    assert!(texts[0] != texts[1] && answer["usage"]["completion_tokens"] == 15, "{answer}");
    let chunks = served.post(CHAT, &streamed(&body)).events();
    for (index, text) in texts.iter().enumerate() {
        let own: Vec<_> = chunks.iter().filter(|chunk| chunk["choices"][0]["index"] == index).cloned().collect();
        assert_eq!(*text, joined(&own, "/choices/0/delta/content"));
    }
}

#[test]
fn a_request_wins_over_the_server_and_the_server_over_the_model() {
    let config = json!({"do_sample": true, "temperature": 5.0, "max_new_tokens": 2});
    let engine = || tiny().generation_config(config.as_object().unwrap().clone());
    let by_model = Served::new(engine());
    let by_server =
        Served::with(engine(), |options| options.defaults(Request::new().temperature(0.0).max_new_tokens(8)));
    let hot = content(&by_model, json!({"seed": 1, "limit": 8}));
    let greedy = content(&by_model, json!({"temperature": 0, "limit": 8}));
    assert_ne!(hot, greedy);
    assert_eq!(content(&by_server, json!({"seed": 1})), greedy);
    assert_eq!(content(&by_server, json!({"seed": 1, "temperature": 5})), hot);
}

#[test]
fn the_limit_is_what_the_context_holds() {
    let served = Served::saying(String::leak("ab".repeat(300)));
    assert_eq!(content(&served, json!({})).as_str().unwrap().len(), 600);
    assert_eq!(content(&served, json!({"generation_config": {"max_new_tokens": 3}})), "aba");
    let body = asking(CHAT, &"q".repeat(480), json!({"ignore_eos": true}));
    let answer = Served::new(tiny()).post(CHAT, &body).ok();
    assert_eq!(
        (&answer["usage"]["total_tokens"], &answer["choices"][0]["finish_reason"]),
        (&json!(512), &json!("length"))
    );
}
