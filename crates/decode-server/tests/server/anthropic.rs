//! `/v1/messages`.

use serde_json::{Value, json};

use crate::client::{MESSAGES, asking};
use crate::{BUSY_REPLY, Served, city_schema, joined, list, picked, streamed, tiny, with};

const COUNT: &str = "/v1/messages/count_tokens";

fn with_tools(more: Value) -> Value {
    asking(MESSAGES, "Hi", with(&json!({"tools": [{"name": "weather", "input_schema": city_schema()}]}), more))
}

#[test]
fn a_stream_builds_the_blocks_of_the_whole_message() {
    let (served, body) = (Served::saying(BUSY_REPLY), with_tools(json!({})));
    let message = served.post(MESSAGES, &body).ok();
    let content = list(&message["content"]);
    assert_eq!(picked(content, "/type"), ["thinking", "text", "tool_use", "tool_use"]);
    assert_eq!(
        (picked(content, "/input/city"), &message["stop_reason"]),
        (vec![json!("Oslo"), json!("Rome")], &json!("tool_use"))
    );

    let reply = served.post(MESSAGES, &streamed(&body));
    let events = reply.events();
    let names: Vec<_> = reply.body.lines().filter_map(|line| line.strip_prefix("event: ")).collect();
    assert_eq!(picked(&events, "/type"), names);
    assert_eq!(events[0]["message"]["usage"]["input_tokens"], message["usage"]["input_tokens"]);
    assert_eq!(names[names.len() - 3..], ["content_block_stop", "message_delta", "message_stop"]);
    assert_eq!(picked(&events, "/content_block/type"), picked(content, "/type"));
    assert_eq!(names.iter().filter(|&&name| name == "content_block_stop").count(), 4);
    assert_eq!([joined(&events, "/delta/thinking"), joined(&events, "/delta/text")], ["Rain?", "I’ll look."]);
    assert_eq!(picked(&events, "/delta/partial_json"), [r#"{"city": "Oslo"}"#, r#"{"city": "Rome"}"#]);
    assert_eq!(picked(&events, "/delta/stop_reason"), ["tool_use"]);
}

#[test]
fn what_a_coding_agent_sends_becomes_a_chat() {
    let served = Served::saying(BUSY_REPLY);
    let content = served.post(MESSAGES, &with_tools(json!({}))).ok()["content"].take();
    let text = |text| json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}});
    let results = json!([
        {"type": "tool_result", "tool_use_id": content[2]["id"], "content": [text("wet")]},
        {"type": "tool_result", "tool_use_id": content[3]["id"], "content": "no such city", "is_error": true},
        {"type": "document", "title": "Notes", "source": {"type": "text", "media_type": "text/plain", "data": "Cold"}},
        text("And?"),
    ]);
    let body = with_tools(json!({
        "model": "claude", "max_tokens": 32000, "metadata": {"user_id": "u"},
        "system": [text("x-anthropic-billing-header: cc_version=2.1; cch=1f;"), text("Be brief."), text("Be kind.")],
        "messages": [
            {"role": "user", "content": "Hi"}, {"role": "assistant", "content": content}, {"role": "user", "content": results},
        ],
        "thinking": {"type": "adaptive"}, "output_config": {"effort": "high"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    }));
    served.post("/v1/messages?beta=true", &body).ok();
    let end = "|tool wet|tool Error: no such city|user Notes\nCold\nAnd?|";
    let turns = format!("|system Be brief.\nBe kind.|user Hi|assistant\n{BUSY_REPLY}{end}");
    assert!(served.prompt().ends_with(&turns), "{}", served.prompt());
}

#[test]
fn a_billing_header_does_not_defeat_the_cache() {
    let served = Served::new(tiny());
    let body = |stamp| {
        let system = format!("x-anthropic-billing-header: cc_version=2.1.{stamp}; cch={stamp};\nBe brief.");
        asking(MESSAGES, "Hi", json!({"system": system, "limit": 1}))
    };
    let count = served.post(COUNT, &body("a")).ok()["input_tokens"].as_u64().unwrap();
    let usages = ["b", "c"].map(|stamp| served.post(MESSAGES, &body(stamp)).ok()["usage"].take());
    assert_eq!(picked(&usages, "/input_tokens"), [count, 1]);
    assert_eq!(picked(&usages, "/cache_read_input_tokens"), [0, count - 1]);
}

#[test]
fn an_assistants_last_text_is_continued_up_to_a_stop_sequence() {
    let messages = json!([{"role": "user", "content": "Count."}, {"role": "assistant", "content": "one,"}]);
    let body = json!({"messages": messages, "stop_sequences": ["three"]});
    let message = Served::saying("one, two, three").post(MESSAGES, &body).ok();
    assert_eq!(message["content"], json!([{"type": "text", "text": " two, "}]));
    assert_eq!([&message["stop_reason"], &message["stop_sequence"]], ["stop_sequence", "three"]);
}

#[test]
fn a_calls_numbers_are_given_as_they_were_written() {
    let served = Served::saying("<call>\n{\"name\": \"f\", \"arguments\": {\"n\": 18446744073709551617}}\n</call>");
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let reply =
        served.post(MESSAGES, &asking(MESSAGES, "Hi", json!({"tools": [{"name": "f", "input_schema": schema}]})));
    assert!(reply.body.contains(r#""input":{"n": 18446744073709551617}"#), "{}", reply.body);
}

#[test]
fn a_prompt_that_is_too_long_is_still_counted() {
    let count = Served::new(tiny()).post(COUNT, &asking(MESSAGES, &"q".repeat(600), json!({}))).ok();
    assert!(count["input_tokens"].as_u64() > Some(600));
}
