//! Every part of a chat reaches the model or is refused, and a prompt knows where the next ones will part from it.

use decode_text::{Chat, Encoder, RenderedChat, Tokenizer, keep_big_integers};
use serde_json::{Value, json};

use crate::common::{Folder, assert_says};
use crate::{asking, calling, turn};

const ANY_ROLE: &str = "{% for turn in messages %}{{ turn.role }}: {{ turn.content }};{% endfor %}";

fn with_template(template: &str) -> Tokenizer {
    Folder::tiny("llama").write("chat_template.jinja", template).tokenizer()
}

fn render(template: &str, messages: &[Value]) -> decode_text::Result<String> {
    with_template(template).render_chat(&Chat::from_json(messages.to_vec())?)
}

/// A template that writes `body` for each turn.
fn each_turn(body: &str) -> String {
    format!("{{% for turn in messages %}}{body};{{% endfor %}}")
}

#[test]
fn a_developer_is_the_system_unless_the_template_knows_the_role() {
    let messages = [turn("developer", "a"), turn("user", "b")];
    assert_eq!(render(ANY_ROLE, &messages).unwrap(), "system: a;user: b;");
    let knowing = each_turn("{% if turn.role == 'developer' %}D{% endif %}{{ turn.content }}");
    assert_eq!(render(&knowing, &messages).unwrap(), "Da;b;");
    let refusing =
        each_turn("{{ raise_exception('no') if turn.role == 'developer' else turn.role }}{{ turn.content }}");
    assert_eq!(render(&refusing, &messages).unwrap(), "systema;userb;");
}

#[test]
fn a_part_that_the_template_drops_is_named() {
    let choosy = each_turn(
        "{% if turn.role in ['user', 'assistant'] or turn.role == 'system' and loop.first %}{{ turn.content }}{% endif %}\
         {% if turn.tool_calls %}{{ turn.tool_calls[0].function }}{% endif %}",
    );
    let mut two_calls = calling(json!({}));
    two_calls["tool_calls"] = json!([two_calls["tool_calls"][0], two_calls["tool_calls"][0]]);
    for (template, message, words) in [
        (&*choosy, turn("User", "a"), "`messages[1]` would not reach the model"),
        (&choosy, turn("system", "a"), "this `system` turn"),
        (&choosy, turn("tool", ""), "this `tool` turn"),
        (&choosy, two_calls, "`messages[1].tool_calls[1]` would not reach the model"),
        (ANY_ROLE, calling(json!({})), "`messages[1].tool_calls[0]` would not reach the model"),
        (&each_turn("{{ ' ' + turn.content }}"), calling(json!({})), "`messages[1].tool_calls[0]` would not reach"),
        ("{{ messages[-1].content }}", turn("user", "a"), "`messages[0]` would not reach the model"),
        ("{{ prompt }}", turn("user", "a"), "`messages[0]` would not reach the model"),
    ] {
        assert_says(render(template, &[turn("user", "a"), message]), words);
    }
}

#[test]
fn a_system_turn_that_is_given_apart_shifts_no_place() {
    let chat = asking("a").system("s");
    assert_says(with_template("{{ messages[0].content }}").chat_tokens(&chat), "`messages[0]` would not");
    assert_says(with_template("{{ messages[1].content }}").chat_tokens(&chat), "`system` would not");
}

#[test]
fn tools_that_only_some_chats_get_are_refused_in_the_others_in_any_order() {
    let tokenizer =
        with_template(&format!("{{% if messages[0].role != 'system' %}}{{{{ tools }}}}{{% endif %}}{ANY_ROLE}"));
    let chat = asking("a").tools(vec![json!({"name": "f"})]);
    for _ in 0..2 {
        assert_says(tokenizer.chat_tokens(&chat.clone().system("s")), "`tools[0]` would not reach the model");
        assert_eq!(tokenizer.render_chat(&chat).unwrap(), "[{'name': 'f'}]user: a;");
    }
}

#[test]
fn old_reasoning_may_be_dropped() {
    let template = each_turn("{{ turn.content.split('</think>')[-1] }}");
    let answer = json!({"role": "assistant", "content": "<think>a</think>b", "reasoning_content": "c"});
    assert_eq!(render(&template, &[answer, turn("assistant", "<think>d</think>")]).unwrap(), "b;;");
}

#[test]
fn text_that_a_template_drops_beside_calls_gets_a_turn_of_its_own() {
    let template = each_turn("{{ turn.tool_calls[0].function if 'tool_calls' in turn else turn.content }}");
    let mut both = calling(json!({}));
    both["content"] = "Let me see.".into();
    assert_eq!(render(&template, &[both]).unwrap(), "Let me see.;{'name': 'f', 'arguments': {}};");
    let no_calls = json!({"role": "assistant", "content": "a", "tool_calls": []});
    assert_eq!(render(&template, &[no_calls]).unwrap(), "a;");
}

#[test]
fn text_that_a_template_takes_for_reasoning_is_not_dropped_with_it() {
    let template = each_turn(
        "{% if 'tool_calls' not in turn %}{{ turn.content }}{% else %}\
         {% if not messages[loop.index:] | selectattr('role', 'eq', 'assistant') | list %}({{ turn.content or turn.thinking }})\
         {% endif %}{{ turn.tool_calls[0].function.values() | join }}{% endif %}",
    );
    let mut both = calling(json!({}));
    both["content"] = "a".into();
    assert_eq!(render(&template, &[both.clone()]).unwrap(), "(a)f{};");
    assert_eq!(render(&template, &[both.clone(), turn("assistant", "b")]).unwrap(), "a;f{};b;");
    both["reasoning"] = "c".into();
    assert_eq!(render(&template, &[both]).unwrap(), "a;(c)f{};");
}

#[test]
fn arguments_come_in_the_form_that_the_template_takes() {
    let writing = |arguments: &str| {
        let call = format!("{{% set arguments = call.function.arguments %}}{{{{ call.function.name }}}}{arguments}");
        each_turn(&format!("{{{{ '' + turn.content }}}}{{% for call in turn.tool_calls %}}{call}{{% endfor %}}"))
    };
    let (as_text, as_either) = (writing("{{ ' ' + arguments }}"), writing(" {{ arguments }}"));
    let as_object = writing("{% for key, value in arguments | items %} {{ key }}={{ value | tojson }}{% endfor %}");
    let big = r#"{"a": 18446744073709551617, "b": -340282366920938463463374607431768211457}"#;
    let kept: Value = serde_json::from_str(&keep_big_integers(big)).unwrap();
    for (template, arguments, expected) in [
        (&as_text, json!(r#"{"a":  1}"#), r#"f {"a":  1};"#),
        (&as_text, json!(null), "f {};"),
        (&as_text, kept, &format!("f {};", big.replace(' ', ""))),
        (&as_either, json!(r#"{"a": 1}"#), "f {'a': 1};"),
        (&as_either, json!(r#"{"a": "cu"#), r#"f {"a": "cu;"#),
        (&as_object, json!(r#"{"a"#), r#"f arguments="{\"a";"#),
        (&as_object, json!(big), "f a=18446744073709551617 b=-340282366920938463463374607431768211457;"),
    ] {
        assert_eq!(render(template, &[calling(arguments)]).unwrap(), expected);
    }
}

#[test]
fn only_integers_beyond_64_bits_are_kept_apart() {
    let json = r#"[18446744073709551615, -9223372036854775808, 18446744073709551617.0, 1e18446744073709551617,
        "\" 18446744073709551617", 018446744073709551617]"#;
    assert_eq!(keep_big_integers(json), json);
    let mut value: Value = serde_json::from_str(&keep_big_integers("[{\"a\": -9223372036854775809}]")).unwrap();
    assert_eq!(decode_text::big_integer(&value[0]["a"]), Some("-9223372036854775809"));
    decode_text::round_big_integers(&mut value);
    assert_eq!(value, json!([{"a": -9223372036854775809.0}]));
}

/// It keeps the reasoning of the turns after the last question, and opens an answer with a tag that it drops later.
const REWRITING: &str = "{% set last = namespace(question=0) %}{% for turn in messages %}\
    {% if turn.role == 'user' %}{% set last.question = loop.index %}{% endif %}{% endfor %}\
    {% for turn in messages %}<|bos|>{{ turn.role }}<|pad|>{% if loop.index > last.question %}{{ turn.reasoning_content }}\
    {% endif %}{{ turn.content }}<|eos|>{% endfor %}{% if add_generation_prompt %}<|bos|>assistant<|pad|>hm{% endif %}";

/// The text before each branch of a chat.
fn branches(template: &str, messages: &[Value]) -> Vec<String> {
    let (tokenizer, chat) = (with_template(template), Chat::from_json(messages.to_vec()).unwrap());
    let rendered = RenderedChat::new(&tokenizer, &chat).unwrap();
    let tokens = rendered.tokens().unwrap();
    rendered.branches(&tokens).into_iter().map(|count| tokenizer.decode(&tokens[..count], false)).collect()
}

#[test]
fn a_prompt_branches_after_the_system_turn_at_old_reasoning_and_before_the_answer() {
    let thought = json!({"role": "assistant", "content": "c", "reasoning_content": "R"});
    let messages = [turn("system", "s <|eos|>"), turn("user", "q"), thought, turn("tool", "t")];
    let preamble = "<|bos|>system<|pad|>s <|eos|><|eos|><|bos|>user<|pad|>";
    let rewrite = format!("{preamble}q<|eos|><|bos|>assistant<|pad|>");
    let opening = format!("{rewrite}Rc<|eos|><|bos|>tool<|pad|>t<|eos|>");
    assert_eq!(branches(REWRITING, &messages), [preamble, &rewrite, &opening]);
    assert_eq!(branches(REWRITING, &messages[1..2]), ["<|bos|>user<|pad|>q<|eos|>"]);
}

#[test]
fn a_branch_within_plain_text_stops_a_token_short() {
    let template = "{% for turn in messages %}{{ turn.content }}#{% endfor %}{{ '~~' if add_generation_prompt }}";
    assert_eq!(
        branches(template, &[turn("system", "the sea"), turn("user", "the rain")]),
        ["the sea", "the sea#the rain"]
    );
}
