//! Chats that outgrow the context, and chats on models that can resume only at anchors.

use decode_engine::{Answer, Engine, Error, Request};
use serde_json::{Value, json};

use crate::{answer, chat_engine, checkpoint_of, checkpoint_with, options, request, results, with};

fn turn(role: &str, content: impl Into<String>) -> Value {
    json!({"role": role, "content": content.into()})
}

/// A system turn, and `turns` turns of which every other has a tool's result. The last is not answered yet.
fn long_chat(turns: usize) -> Vec<Value> {
    let mut messages = vec![turn("system", "be kind")];
    for number in 1..turns {
        messages.push(turn("user", format!("question {number}")));
        if number % 2 == 0 {
            messages.extend([turn("assistant", "one moment"), turn("tool", "rain")]);
        }
        messages.push(turn("assistant", "the river ".repeat(number % 5 + 1)));
    }
    messages.push(turn("user", "and now?"));
    messages
}

#[test]
fn truncation_drops_the_fewest_whole_turns_that_leave_room_for_the_answer() {
    let handle = Engine::open_with(checkpoint_with(&[]).path(), &options().context(240)).unwrap().spawn().unwrap();
    for (turns, max_new_tokens, room) in [(2, 12, 12), (9, 12, 12), (30, 3, 3), (30, 200, 120), (30, usize::MAX, 60)] {
        let chat = long_chat(turns);
        let asking = |messages: &[Value]| Request::new().messages(messages).max_new_tokens(max_new_tokens);
        let fits =
            |messages: &Vec<Value>| handle.prompt_tokens(&asking(messages)).is_ok_and(|ids| ids.len() + room <= 240);
        let starts = (1..chat.len()).filter(|&start| chat[start]["role"] == "user");
        let kept = starts.map(|start| [&chat[..1], &chat[start..]].concat()).find(fits).unwrap();

        let truncated = asking(&chat).key("truncate", "oldest_turns");
        assert_eq!(handle.render(&truncated).unwrap(), handle.render(&asking(&kept)).unwrap());
        let got = handle.generate(truncated).unwrap();
        assert_eq!(results(&got), results(&handle.generate(asking(&kept)).unwrap()));
        assert_eq!(got.to_json()["stats"]["dropped_messages"], chat.len() - kept.len());
        assert_eq!(kept.len() == chat.len(), turns == 2);
    }
}

#[test]
fn a_chat_is_cut_only_when_asked_and_never_within_its_last_turn() {
    let mut engine = chat_engine();
    let too_long =
        |engine: &mut Engine, keys| matches!(engine.submit(request(&keys)), Err(Error::PromptTooLong { .. }));
    assert!(too_long(&mut engine, json!({"messages": long_chat(60)})));
    assert!(too_long(&mut engine, json!({"messages": long_chat(60), "truncate": "none"})));
    let ending_in = |text: String| [long_chat(3), vec![turn("assistant", "a"), turn("user", text)]].concat();
    assert!(too_long(&mut engine, json!({"messages": ending_in("7".repeat(600)), "truncate": "oldest_turns"})));

    // The last turn fits, though it leaves less room than was asked for.
    let keys = json!({"messages": ending_in("7".repeat(400)), "truncate": "oldest_turns", "max_new_tokens": 200});
    assert_eq!(answer(&mut engine, keys).dropped_messages, long_chat(3).len());
    let keys = json!({"messages": long_chat(60)[1..], "system": "be brief", "truncate": "oldest_turns"});
    assert!(engine.render_prompt(&request(&keys)).unwrap().starts_with("system: be brief<|eos|>user: question"));
}

/// As Qwen's does, it opens an answer with `<think>`, and leaves the reasoning out of the earlier answers.
const FORGETS_REASONING: &str = "{% for turn in messages %}<|bos|>{{ turn.role }}\n\
    {{ turn.content.split('</think>')[-1] }}<|eos|>\n{% endfor %}\
    {% if add_generation_prompt %}<|bos|>assistant\n<think>{% endif %}";
const KEEPS_ALL: &str = "{% for turn in messages %}<|bos|>{{ turn.role }}\n{{ turn.content }}<|eos|>\n{% endfor %}\
    {% if add_generation_prompt %}<|bos|>assistant\n{% endif %}";

/// Runs `check` on a maker of engines for each kind of recurrent block.
fn on_recurrent_models(template: &str, check: impl Fn(&dyn Fn() -> Engine)) {
    for family in ["qwen3_5_moe", "lfm2_moe", "granitemoehybrid"] {
        let folder = checkpoint_of(&format!("../families/{family}"), &[("chat_template.jinja", template)]);
        check(&|| Engine::open_with(folder.path(), &options()).unwrap());
    }
}

/// The answer, which is also what an engine with an empty cache gives.
fn exact_answer(engine: &mut Engine, fresh: &dyn Fn() -> Engine, keys: Value) -> Answer {
    let got = answer(engine, keys.clone());
    assert_eq!(results(&got), results(&answer(&mut fresh(), keys)));
    got
}

fn token_count(engine: &Engine, text: &str) -> usize {
    engine.tokenizer().encode_bare(text).unwrap().len()
}

#[test]
fn a_recurrent_models_next_turn_evaluates_only_what_is_new() {
    for (template, reply, opening) in
        [(KEEPS_ALL, "12345", ""), (FORGETS_REASONING, "12345</think>678", "<|bos|>assistant\n<think>")]
    {
        on_recurrent_models(template, |fresh| {
            let (mut engine, mut messages, mut reusable) = (fresh(), Vec::new(), 0);
            for question in ["the river and the market", "and the rain?", "why?"] {
                messages.push(turn("user", question));
                let keys = json!({"messages": messages, "regex": reply, "max_new_tokens": 40});
                let got = exact_answer(&mut engine, fresh, with(&keys, json!({"draft_size": 4})));
                assert!(got.stats.cached_tokens >= reusable, "{} of {reusable}", got.stats.cached_tokens);
                // The end token is never evaluated. Without its reasoning, all of an answer is new.
                reusable = match opening {
                    "" => got.stats.prompt_tokens + got.stats.generated_tokens - 1,
                    _ => got.stats.prompt_tokens - token_count(&engine, opening),
                };
                messages.push(turn("assistant", got.text()));
            }
        });
    }
}

#[test]
fn chats_on_a_recurrent_model_share_their_system_turn() {
    on_recurrent_models(FORGETS_REASONING, |fresh| {
        let (mut engine, system) = (fresh(), "You tell of the river, the market and the rain.");
        let shared = token_count(&engine, &format!("<|bos|>system\n{system}<|eos|>\n"));
        let cached = ["one", "two", "three"].map(|prompt| {
            exact_answer(&mut engine, fresh, json!({"system": system, "prompt": prompt})).stats.cached_tokens
        });
        assert!(cached[0] == 0 && cached[1] >= shared && cached[2] >= shared, "{cached:?} of {shared}");
    });
}
