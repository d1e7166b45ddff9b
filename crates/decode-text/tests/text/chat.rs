//! What a chat takes, and what it refuses.

use decode_text::{Chat, ChatTemplate, Encoder};
use serde_json::{Value, json};

use crate::common::{Folder, assert_says};
use crate::{asking, calling};

fn render(template: &str, chat: &Chat) -> String {
    ChatTemplate::new(template).render(chat).unwrap()
}

fn variables(chat: Chat, variables: Value) -> decode_text::Result<Chat> {
    chat.template_kwargs(variables.as_object().unwrap().clone())
}

#[test]
fn messages_reach_the_template_in_its_own_form() {
    let parts = json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]);
    let answer = json!({"role": "assistant", "content": "c", "refusal": null, "annotations": [], "tool_calls": null});
    let chat = Chat::from_json(vec![json!({"role": "user", "content": parts}), answer, calling("".into())]).unwrap();
    let rendered: Value = serde_json::from_str(&render("{{ messages | tojson }}", &chat.system("s"))).unwrap();
    let expected = json!([
        {"role": "system", "content": "s"},
        {"role": "user", "content": "a\nb"},
        {"role": "assistant", "content": "c"},
        {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]},
    ]);
    assert_eq!(rendered, expected);
}

#[test]
fn an_answer_that_a_client_sends_back_is_taken() {
    let function = json!({"name": "f", "arguments": null, "parsed_arguments": {}, "new": null});
    let call = json!({"id": null, "function": function, "new": null});
    let plain_call = json!({"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]});
    for (mut answer, mut expected) in [
        (json!({"content": "a", "parsed": null, "new": null, "tool_calls": []}), json!({"content": "a"})),
        (json!({"content": "1", "parsed": 1, "annotations": [{}]}), json!({"content": "1"})),
        (json!({"content": [{"type": "text", "text": "a", "new": null}]}), json!({"content": "a"})),
        (json!({"content": null, "refusal": "No."}), json!({"content": "No."})),
        (json!({"content": [{"type": "refusal", "refusal": "No."}]}), json!({"content": "No."})),
        (json!({"content": null, "tool_calls": []}), json!({"content": ""})),
        (json!({"tool_calls": [call]}), plain_call),
    ] {
        (answer["role"], expected["role"]) = ("assistant".into(), "assistant".into());
        let rendered = render("{{ messages[0] | tojson }}", &Chat::from_json(vec![answer]).unwrap());
        assert_eq!(serde_json::from_str::<Value>(&rendered).unwrap(), expected);
    }
}

#[test]
fn a_bad_message_is_named_by_its_place() {
    let saying = |content| json!({"role": "user", "content": content});
    for (message, words) in [
        (json!("hi"), "`messages[1]` must be an object"),
        (json!({"content": "a"}), "`messages[1]` has no `role`"),
        (json!({"role": "user"}), "`messages[1]` has no `content`"),
        (json!({"role": 1, "content": "a"}), "`messages[1].role` must be a string"),
        (json!({"role": "user", "content": "a", "nmae": "b"}), "`messages[1]` has the unknown key `nmae`"),
        (json!({"role": "assistant", "content": "", "audio": {"id": "a"}}), "unknown key `audio`"),
        (saying(json!(7)), "`messages[1].content` must be"),
        (saying(json!([{"type": "image_url", "image_url": {}}])), "`messages[1].content[0]` has the type `image_url`"),
        (saying(json!([{"type": "text"}])), "`messages[1].content[0]` has no `text`"),
        (json!({"role": "assistant", "tool_calls": [{}]}), "`messages[1].tool_calls[0]` has no `function`"),
        (calling(json!([1])), "arguments` must be an object"),
    ] {
        assert_says(Chat::from_json(vec![saying("a".into()), message]), words);
    }
    assert_says(ChatTemplate::new("{{ tools }}").render(&asking("a").tools(vec![json!({}), json!(1)])), "`tools[1]`");
}

#[test]
fn variables_cannot_replace_what_rendering_sets() {
    for name in ["messages", "tools", "add_generation_prompt", "raise_exception"] {
        assert_says(variables(asking("a"), json!({name: 1})), &format!("chat_template_kwargs.{name}"));
    }
    assert_eq!(render("{{ documents[0] }}", &variables(asking("a"), json!({"documents": ["d"]})).unwrap()), "d");
}

#[test]
fn tools_choose_the_template_for_tools() {
    let named =
        json!([{"name": "tool_use", "template": "{{ 'listed' }}"}, {"name": "default", "template": "{{ 'plain' }}"}]);
    let folder = Folder::tiny("llama").set("tokenizer_config.json", json!({"chat_template": named}));
    let with_tools = asking("a").tools(vec![json!({})]);
    assert_eq!(folder.tokenizer().render_chat(&with_tools).unwrap(), "listed");

    std::fs::create_dir(folder.path().join("additional_chat_templates")).unwrap();
    let tokenizer = folder.write("additional_chat_templates/tool_use.jinja", "{{ 'file' }}").tokenizer();
    assert_eq!(tokenizer.render_chat(&with_tools).unwrap(), "file");
    assert_eq!(tokenizer.render_chat(&asking("a")).unwrap(), "plain");
}

#[test]
fn a_name_in_place_of_a_template_never_loses_the_text() {
    let chat = asking("hi").system("s");
    assert_eq!(render("mistral-v7-tekken\n", &chat), "[SYSTEM_PROMPT]s[/SYSTEM_PROMPT][INST]hi[/INST]");
    let chatml = "<|im_start|>system\ns<|im_end|>\n<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n";
    assert_eq!(render("chatml", &chat), chatml);
    assert_says(ChatTemplate::new("vicuna").render(&chat), "`vicuna`, which is not Jinja");
}

#[test]
fn a_final_message_that_cannot_be_continued_is_an_error() {
    let open = asking("hi").continue_final_message(true);
    assert_says(ChatTemplate::new("{{ messages[0].role }}").render(&open), "nothing to continue");
    let call = Chat::from_json(vec![calling(json!({}))]).unwrap().continue_final_message(true);
    assert_says(ChatTemplate::new("{{ messages }}").render(&call), "needs a last message that has content");
}
