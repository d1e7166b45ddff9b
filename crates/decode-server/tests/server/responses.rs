//! `/v1/responses`.

use serde_json::{Value, json};

use crate::client::{RESPONSES, asking};
use crate::{BUSY_REPLY, Served, city_schema, joined, list, picked, streamed, with};

fn with_tools(input: Value) -> Value {
    json!({"input": input, "tools": [{"type": "function", "name": "weather", "parameters": city_schema()}]})
}

#[test]
fn a_stream_builds_each_item_and_ends_with_the_whole_response() {
    let (served, body) = (Served::saying(BUSY_REPLY), with_tools("Hi".into()));
    let output = served.post(RESPONSES, &body).ok()["output"].take();
    assert_eq!(picked(list(&output), "/type"), ["reasoning", "message", "function_call", "function_call"]);
    assert_eq!(picked(list(&output), "/content/0/text"), ["Rain?", "I’ll look."]);

    let events = served.post(RESPONSES, &streamed(&body)).events();
    assert_eq!(picked(&events, "/sequence_number"), Vec::from_iter(0..events.len()));
    let last = events.last().unwrap();
    assert_eq!((&events[0]["type"], &last["type"]), (&json!("response.created"), &json!("response.completed")));
    for (index, (item, whole)) in list(&last["response"]["output"]).iter().zip(list(&output)).enumerate() {
        assert_eq!(with(item, json!({"id": whole["id"]})), *whole);
        let own: Vec<_> = events.iter().filter(|event| event["output_index"] == index).cloned().collect();
        assert_eq!((&own[0]["type"], &own[own.len() - 1]["item"]), (&json!("response.output_item.added"), item));
        assert_eq!(*item.get("arguments").unwrap_or(&item["content"][0]["text"]), joined(&own, "/delta"));
    }
}

#[test]
fn its_output_goes_back_in_as_one_turn() {
    let served = Served::saying(BUSY_REPLY);
    let output = served.post(RESPONSES, &with_tools("Hi".into())).ok()["output"].take();
    let mut input = vec![
        json!({"role": "developer", "content": "Be kind."}),
        json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}),
    ];
    input.extend_from_slice(list(&output));
    for (call, text) in [(2, json!("wet")), (3, json!([{"type": "input_text", "text": "dry"}]))] {
        input.push(json!({"type": "function_call_output", "call_id": output[call]["call_id"], "output": text}));
    }
    let more = json!({"instructions": "Be brief.", "store": false, "include": ["reasoning.encrypted_content"]});
    served.post(RESPONSES, &with(&with_tools(input.into()), more)).ok();
    let turns = format!("|system Be brief.\nBe kind.|user Hi|assistant\n{BUSY_REPLY}|tool wet|tool dry|");
    assert!(served.prompt().ends_with(&turns), "{}", served.prompt());
}

#[test]
fn a_response_that_is_cut_off_is_incomplete() {
    let events = Served::saying("Hello").post(RESPONSES, &asking(RESPONSES, "Hi", json!({"limit": 2, "stream": true})));
    let last = events.events().pop().unwrap();
    assert_eq!(last["type"], "response.incomplete");
    assert_eq!(last["response"]["incomplete_details"]["reason"], "max_output_tokens");
    assert_eq!(last["response"]["output"][0]["status"], "incomplete");
}

#[test]
fn an_effort_of_none_turns_reasoning_off() {
    let served = Served::saying("<think>\n\n</think>\n\nHello");
    let tokens = |more| served.post(RESPONSES, &asking(RESPONSES, "Hi", more)).ok()["usage"]["output_tokens"].take();
    assert_eq!(tokens(json!({"reasoning": {"effort": "none", "summary": "auto"}})), "Hello".len() + 1);
    assert!(tokens(json!({})).as_u64() > Some(12));
}

#[test]
fn truncation_drops_old_turns() {
    let served = Served::new(crate::tiny());
    let turn = |role| json!({"role": role, "content": "q".repeat(200)});
    let body = json!({"input": [turn("user"), turn("assistant"), turn("user")], "max_output_tokens": 1});
    assert_eq!(served.post(RESPONSES, &body).status, 400);
    assert_eq!(
        served.post(RESPONSES, &with(&body, json!({"truncation": "auto"}))).ok()["stats"]["dropped_messages"],
        2
    );
}
