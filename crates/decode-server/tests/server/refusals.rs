//! Bad requests get an error in their API's shape, which names the client's own field.

use serde_json::json;

use crate::client::{APIS, CHAT, COMPLETIONS, MESSAGES, RESPONSES, Reply, asking};
use crate::{Served, scripted, streamed, tiny};

#[test]
fn a_field_that_cannot_be_honoured_is_named() {
    let served = Served::new(tiny());
    let url = "http://127.0.0.1:1/cat.png";
    let turn = |part| json!([{"role": "user", "content": [part]}]);
    let cases = [
        (CHAT, json!({"temprature": 1}), "temprature"),
        (CHAT, json!({"max_tokens": "many"}), "max_tokens"),
        (CHAT, json!({"max_tokens": 1, "max_completion_tokens": 2}), "max_completion_tokens"),
        (CHAT, json!({"n": 0}), "n"),
        (CHAT, json!({"n": 2, "do_sample": false}), "n"),
        (CHAT, json!({"stream": "yes"}), "stream"),
        (CHAT, json!({"top_logprobs": 21}), "top_logprobs"),
        (CHAT, json!({"modalities": ["audio"]}), "modalities"),
        (CHAT, json!({"functions": []}), "functions"),
        (CHAT, json!({"verbosity": "low"}), "verbosity"),
        (CHAT, json!({"reasoning_effort": "some"}), "reasoning_effort"),
        (CHAT, json!({"tool_choice": "required"}), "tool_choice"),
        (
            CHAT,
            json!({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 1}}}}),
            "response_format",
        ),
        (CHAT, json!({"messages": null}), "messages"),
        (CHAT, json!({"messages": [1, {"role": "system", "content": 2}]}), "messages"),
        (CHAT, json!({"messages": [{"role": "system", "content": [3]}]}), "messages"),
        (CHAT, json!({"messages": turn(json!({"type": "image_url", "image_url": {"url": url}}))}), "messages"),
        (COMPLETIONS, json!({"prompt": []}), "prompt"),
        (COMPLETIONS, json!({"prompt": [384]}), "prompt"),
        (COMPLETIONS, json!({"prompt": vec!["a"; 129]}), "prompt"),
        (COMPLETIONS, json!({"best_of": 2}), "best_of"),
        (COMPLETIONS, json!({"suffix": "the model has no tokens for this"}), "suffix"),
        (RESPONSES, json!({"previous_response_id": "resp_1"}), "previous_response_id"),
        (RESPONSES, json!({"input": []}), "input"),
        (RESPONSES, json!({"input": [{"id": "msg_1"}]}), "input[0].id"),
        (
            RESPONSES,
            json!({"input": turn(json!({"type": "input_image", "image_url": url}))}),
            "input[0].content[0].type",
        ),
        (RESPONSES, json!({"tools": [{"type": "web_search"}]}), "tools[0].type"),
        (RESPONSES, json!({"num_return_sequences": 2}), "num_return_sequences"),
        (MESSAGES, json!({"messages": [{"role": "tool", "content": "x"}]}), "messages[0].role"),
        (
            MESSAGES,
            json!({"messages": turn(json!({"type": "document", "source": {"type": "url", "url": url}}))}),
            "messages[0].content[0].source.type",
        ),
        (MESSAGES, json!({"stop_sequences": [""]}), "stop_sequences"),
        (MESSAGES, json!({"tools": [{"type": "bash_20250124", "name": "bash"}]}), "tools[0].type"),
    ];
    for (path, more, field) in cases {
        let reply = served.post(path, &asking(path, "Hi", more.clone()));
        let (answer, status) = (reply.json(), reply.status);
        assert_eq!((status, &answer["error"]["param"]), (400, &json!(field)), "{more}: {answer}");
        assert!(answer["error"]["message"].as_str().unwrap().contains(field), "{answer}");
        assert_eq!(answer["type"] == "error", path == MESSAGES);
    }
}

#[test]
fn a_body_must_be_one_json_object() {
    let served = Served::new(tiny());
    let deep = format!(r#"{{"messages": {}"#, "[".repeat(100_000));
    for body in [&b""[..], b"[]", b"{", b"{\"a\": \"\xff\"}", br#"{"n": 1, "n": 2}"#, deep.as_bytes()] {
        assert_eq!(served.post_bytes(CHAT, body).refusal(), (400, "invalid_json".into()));
    }
    served.post_bytes(COMPLETIONS, "\u{feff}{\"prompt\": \"a\", \"max_tokens\": 1}\r\n".as_bytes()).ok();
    assert_eq!(served.header("content-encoding", "gzip").post_bytes(CHAT, b"{}").status, 415);
    assert_eq!(served.get(CHAT).refusal(), (405, "wrong_method".into()));
    assert_eq!(served.get("/chat").refusal(), (404, "not_found".into()));
}

#[test]
fn a_body_past_the_limit_is_refused_whether_or_not_its_length_is_told() {
    let (served, body) = (Served::new(tiny()), vec![b' '; (16 << 20) + 1]);
    assert_eq!(Reply::read(served.send("POST", CHAT, 1 << 40, b"")).status, 413);
    assert_eq!(served.post_bytes(CHAT, &body).status, 413);
    let head = format!("POST {CHAT} HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n", body.len());
    assert_eq!(Reply::read(served.send_bytes(&[head.as_bytes(), &body].concat())).status, 413);
    assert_eq!(served.header("x-long", &"a".repeat(100_000)).get("/health").status, 431);
}

#[test]
fn a_prompt_that_is_too_long_gets_both_numbers() {
    let served = Served::new(tiny());
    for path in APIS {
        let reply = served.post(path, &streamed(&asking(path, &"q".repeat(600), json!({}))));
        assert_eq!(reply.refusal(), (400, "context_length_exceeded".into()));
        let error = reply.json()["error"].take();
        let (message, tokens) = (error["message"].as_str().unwrap(), error["prompt_tokens"].as_u64().unwrap());
        assert!(tokens > 600 && error["context_length"] == 512, "{error}");
        assert!(message.contains(&tokens.to_string()) && message.contains("512"), "{error}");
    }
}

#[test]
fn a_panic_ends_one_request() {
    let served = Served::new(scripted(|text| {
        assert!(!text.windows(4).any(|word| word == b"boom"), "the model broke");
        None
    }));
    for (place, path) in APIS.into_iter().enumerate() {
        let body = asking(path, "boom", json!({}));
        assert_eq!(served.post(path, &body).refusal(), (500, "server_error".into()));
        let last = served.post(path, &streamed(&body)).events().pop().unwrap();
        assert_eq!(last.get("response").unwrap_or(&last)["error"]["code"], "server_error", "{last}");
        assert_eq!(served.logged(3 * place + 1).outcome, "server_error");
        served.post(path, &asking(path, "Hi", json!({}))).ok();
    }
}
