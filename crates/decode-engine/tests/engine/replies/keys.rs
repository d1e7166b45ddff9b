use serde_json::json;

use super::toy::MarkersAre;
use super::{Bot, calls, tool, tools};
use crate::{answer, chat_engine, with};

#[test]
fn tool_choice_and_parallel_tool_calls_say_which_calls_may_come() {
    let mut bot = Bot::new("json", MarkersAre::Added);
    let two = bot.written(None, "", &json!([["wait", {}], ["wait", {}]]));
    let mut made = |text: &str, keys| calls(&bot.message(text, with(&keys, json!({"tools": tools()}))));
    assert_eq!(made(&two, json!({})), json!([["wait", {}], ["wait", {}]]));
    assert_eq!(made(&two, json!({"parallel_tool_calls": false})), json!([["wait", {}]]));
    assert_eq!(made("No.", json!({"tool_choice": "auto"})), json!([]));
    assert_eq!(
        made("No.", json!({"tool_choice": {"type": "function", "function": {"name": "wait"}}})),
        json!([["wait", {}]])
    );
    assert_eq!(made(&two, json!({"tool_choice": {"name": "wait"}})), json!([["wait", {}]]));

    let raw = bot.answer("<call>anything", json!({"tools": tools(), "tool_choice": "none"}));
    assert_eq!([raw.text(), &raw.messages[0].content], ["<call>anything"; 2]);
}

#[test]
fn with_auto_and_a_schema_the_answer_is_a_call_or_fits_the_schema() {
    let schema = json!({"const": {"name": "Bob"}});
    for name in ["json", "bare", "tags", "channels"] {
        for markers in [MarkersAre::Text, MarkersAre::Special] {
            let mut bot = Bot::new(name, markers);
            let keys = json!({"tools": tools(), "json_schema": schema, "tool_choice": "auto"});
            let call = bot.written(Some("Hm."), "", &json!([["wait", {}]]));
            assert_eq!(calls(&bot.message(&call, keys.clone())), json!([["wait", {}]]), "{name}");

            let text = bot.written(Some("Hm."), "{\"name\": \"Bo\"}", &json!([]));
            for (text, keys) in [(text, keys.clone()), (call, with(&keys, json!({"tool_choice": null})))] {
                let reply = bot.message(&text, keys);
                assert_eq!(
                    (reply.content.parse().ok(), calls(&reply)),
                    (Some(schema["const"].clone()), json!([])),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn beside_tools_a_regular_expression_holds_alone_and_its_calls_are_read() {
    let mut bot = Bot::new("tags", MarkersAre::Text);
    let regex = "\n</think>\n<call><tool=book><input=pier>7</input></tool></call>".replace('<', r"\x3c");
    assert_eq!(calls(&bot.message("", json!({"tools": tools(), "regex": regex}))), json!([["book", {"pier": "7"}]]));
}

#[test]
fn keys_that_cannot_have_their_effect_are_refused() {
    let mut bot = Bot::new("json", MarkersAre::Special);
    let nothing = json!({"properties": {"a": {"type": "integer", "minimum": 2, "maximum": 1}}, "required": ["a"]});
    for (keys, key) in [
        (json!({"tool_choice": "required"}), "tool_choice"),
        (json!({"tools": tools(), "tool_choice": "any"}), "tool_choice"),
        (json!({"tools": tools(), "tool_choice": {"name": "rm"}}), "tool_choice"),
        (json!({"tools": tools(), "tool_choice": "auto", "choices": ["a"]}), "tool_choice"),
        (json!({"tools": tools(), "tool_choice": "auto", "regex": "a", "grammar_after": "b"}), "tool_choice"),
        (json!({"tools": tools(), "token_healing": true}), "tools"),
        (json!({"tools": [tool("book", nothing)]}), "tools[0]"),
        (json!({"tools": [tool("book", json!({"properties": {"a": false}, "required": ["a"]}))]}), "tools[0]"),
        (json!({"max_reasoning_tokens": 1, "choices": ["a"]}), "max_reasoning_tokens"),
        (json!({"max_reasoning_tokens": 1, "messages": null, "prompt_ids": [1]}), "max_reasoning_tokens"),
    ] {
        let error = bot.try_answer("", keys.clone()).expect_err(&keys.to_string());
        assert_eq!(error.key(), Some(key), "{keys}: {error}");
    }
}

#[test]
fn tools_are_refused_where_the_template_shows_no_call_unless_none_is_wanted() {
    let mut engine = chat_engine();
    let error = engine.generate(crate::request(&json!({"tools": tools()}))).unwrap_err();
    assert!(error.key() == Some("tools") && error.to_string().contains("tool_choice"), "{error}");
    let raw = answer(&mut engine, json!({"tools": tools(), "tool_choice": "none"}));
    assert!(!raw.text().is_empty() && raw.text().ends_with(&raw.messages[0].content));
}

#[test]
fn only_a_chat_has_a_message() {
    let answer = answer(&mut chat_engine(), json!({"chat": false}));
    assert!(answer.message().is_none() && answer.to_json()["sequences"][0].get("message").is_none());
}

#[test]
fn a_message_ends_where_a_stop_string_cuts_the_text() {
    let mut bot = Bot::new("json", MarkersAre::Special);
    for (stop, content) in [("me", "a na"), ("é!", "a name "), ("🦀", "a name é!"), ("é?", "a name é!🦀")] {
        for skips in [true, false] {
            let reply = bot
                .message("<think>\nHm.\n</think>\n\na name é!🦀", json!({"stop": stop, "skip_special_tokens": skips}));
            assert_eq!((&*reply.reasoning, &*reply.content), ("Hm.", content), "{stop}");
        }
    }
}

#[test]
fn a_healed_or_continued_reply_has_what_is_new() {
    let mut bot = Bot::new("json", MarkersAre::Special);
    let open = |text| json!([{"role": "user", "content": "Hi."}, {"role": "assistant", "content": text}]);
    let reply =
        bot.message("on.\n</think>\n\n7", json!({"messages": open("<think>\nGo "), "continue_final_message": true}));
    assert_eq!((&*reply.reasoning, &*reply.content), ("on.", "7"));

    let keys = json!({"messages": open("A n"), "continue_final_message": true, "token_healing": true});
    let answer = bot.answer("name", with(&keys, json!({"max_new_tokens": 1})));
    assert_eq!([answer.text(), &answer.messages[0].content], ["amename"; 2]);
}
