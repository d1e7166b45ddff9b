use serde_json::{Value, json};

use super::toy::{ALL_WAYS, MarkersAre};
use super::{Bot, calls, tools};

const THINKERS: [&str; 5] = ["json", "tags", "quotes", "channels", "recipients"];

#[test]
fn a_grammar_applies_to_the_content_after_any_reasoning() {
    for name in THINKERS {
        for markers in ALL_WAYS {
            let mut bot = Bot::new(name, markers);
            for thought in [Some("Not 8, <b>."), None] {
                let text = bot.written(thought, "<7 or so", &json!([]));
                let answer = bot.answer(&text, json!({"regex": "<[0-9]"}));
                let reply = &answer.messages[0];
                assert_eq!(
                    (&*reply.reasoning, &*reply.content),
                    (thought.unwrap_or_default(), "<7"),
                    "{name}, {markers:?}"
                );
                assert!(!answer.sequences[0].constraint_unmet);
            }
        }
    }
}

#[test]
fn reasoning_that_the_prompt_has_closed_stays_closed() {
    for name in ["json", "tags"] {
        let keys = json!({"regex": "7", "chat_template_kwargs": {"enable_thinking": false}});
        let answer = Bot::new(name, MarkersAre::Added).answer("<think>\nHm.", keys);
        assert_eq!([answer.text(), &answer.messages[0].content], ["7", "7"]);
    }
}

#[test]
fn a_grammar_that_writes_the_markers_itself_holds_from_the_first_token() {
    let mut bot = Bot::new("json", MarkersAre::Text);
    for keys in [
        json!({"regex": r"<think>[a]<\/think>7"}),
        json!({"regex": r"\x3cthink>a\x3c/think>7"}),
        json!({"lark": "start: \"<think>a</think>7\""}),
        json!({"regex": "/think>7", "grammar_after": "a<"}),
    ] {
        let reply = bot.message("<think>a<b</think>8", keys.clone());
        assert_eq!((&*reply.reasoning, &*reply.content), ("a", "7"), "{keys}");
    }
}

#[test]
fn reasoning_is_closed_after_its_limit_and_the_answer_follows() {
    for name in THINKERS {
        for markers in ALL_WAYS {
            let mut bot = Bot::new(name, markers);
            let text = bot.written(Some("abcdefghijklmnop"), "7", &json!([]));
            for (limit, draft) in [(0_usize, "none"), (5, "none"), (5, "ngram")] {
                let reply = bot.message(&text, json!({"max_reasoning_tokens": limit, "regex": "7", "draft": draft}));
                // A new line after the marker can be a token of its own.
                let thoughts = [&"abcde"[..limit], &"abcde"[..limit.saturating_sub(1)]];
                assert!(
                    thoughts.contains(&&*reply.reasoning) && reply.content == "7",
                    "{name}, {markers:?}: {reply:?}"
                );
            }
            let reply = bot
                .message(&text, json!({"max_reasoning_tokens": 2, "tools": tools(), "tool_choice": {"name": "wait"}}));
            assert_eq!(calls(&reply), json!([["wait", {}]]), "{name}, {markers:?}");
            let reply = bot.message(&text, json!({"max_reasoning_tokens": 21}));
            assert_eq!((&*reply.reasoning, &*reply.content), ("abcdefghijklmnop", "7"), "{name}, {markers:?}");
        }
    }
}

#[test]
fn the_limit_waits_for_the_end_of_a_character() {
    let reply = Bot::new("tags", MarkersAre::Special).message("a🦀b", json!({"max_reasoning_tokens": 2, "regex": "7"}));
    assert_eq!((&*reply.reasoning, &*reply.content), ("a🦀", "7"));
}

#[test]
fn reasoning_that_is_cut_off_is_kept_and_breaks_no_rule() {
    let answer = Bot::new("tags", MarkersAre::Special).answer("abcdef", json!({"tools": tools(), "max_new_tokens": 3}));
    let sequence = &answer.to_json()["sequences"][0];
    assert_eq!(sequence["message"], json!({"role": "assistant", "content": "", "reasoning_content": "abc"}));
    assert_eq!([&sequence["constraint_unmet"], &sequence["unfinished_call"]], [&Value::Null; 2]);
}

#[test]
fn a_choice_is_content_even_where_the_prompt_opens_reasoning() {
    let answer = Bot::new("tags", MarkersAre::Special).answer("yes", json!({"choices": ["no", "yes"]}));
    assert_eq!(answer.messages.iter().map(|reply| &*reply.content).collect::<Vec<_>>(), ["yes", "no"]);
}
