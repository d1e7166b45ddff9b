//! A model's files are not trusted: each of these would spin, exhaust memory, overflow the stack or panic.

use decode_text::{Chat, ChatTemplate, Message};
use serde_json::json;

use crate::common::{Folder, assert_says, read_json};

fn render(template: &str) -> decode_text::Result<String> {
    ChatTemplate::new(template).render(&Chat::new(&[Message::new("user", "hi")]))
}

/// Sets `ns.x` to `first`, and then many times to `next`.
fn repeated(first: &str, next: &str) -> String {
    format!("{{% set ns = namespace(x={first}) %}}{{% for i in range(99999) %}}{{% set ns.x = {next} %}}{{% endfor %}}")
}

#[test]
fn work_is_bounded() {
    for template in [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% set a = [[1] * 200] * 200 %}{% set b = a | list %}{% for i in range(9999) %}{{ a == b }}{% endfor %}",
    ] {
        assert_says(render(template), "too much work");
    }
}

#[test]
fn size_is_bounded() {
    for template in [
        &repeated("'ab'", "ns.x ~ ns.x"),
        &repeated("[1]", "[ns.x, ns.x]"),
        "{{ 'x' * 99999999 }}",
        "{{ [[1] * 99999999] * 99999999 == [[1] * 99999999] * 99999999 }}",
        "{{ ('x' * 99999) | replace('x', 'y' * 99999) }}",
        "{{ range(9999) | join('y' * 999999) }}",
        "{{ ('\n' * 99999) | indent('y' * 99999) }}",
        "{{ range(9999) | list | tojson(indent='y' * 999999) }}",
        "{{ '{:>99999999999}'.format(1) }}",
        "{{ '%999999999d' % 1 }}",
        "{{ ('a,' * 2000000).split(',') }}",
        "{{ ('a' * 2000000) | join }}",
        "{{ 'x' | center(99999999999) }}",
    ] {
        let message = render(template).unwrap_err().to_string();
        assert!(message.contains("too large") || message.contains("too much work"), "{template}: {message}");
    }
    assert_says(render(&"{{ 1 }}".repeat(1 << 18)), "the limit is 1048576");
}

#[test]
fn depth_is_bounded() {
    let many = |part: &str| part.repeat(20_000);
    for (template, words) in [
        (format!("{{{{ 1{} }}}}", "+1".repeat(100_000)), "chains more than"),
        (format!("{{{{ {}1 }}}}", many("not ")), "chains more than"),
        (format!("{{{{ a{} }}}}", many("[0]")), "chains more than"),
        (format!("{{{{ a{} }}}}", many(" if a else a")), "chains more than"),
        (format!("{{% if a %}}{}{{% endif %}}", many("{% elif a %}")), "chains more than"),
        (format!("{{% for {} in a %}}", many("(")), "nests more than"),
        (many("{% with %}"), "recursion limit"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".into(), "recursion limit"),
        (repeated("[]", "[ns.x]"), "nested more than"),
        (repeated("{}", "dict(a=ns.x)"), "nested more than"),
        (repeated("1", "ns"), "cannot be given a namespace"),
    ] {
        assert_says(render(&template), words);
    }
}

#[test]
fn templates_just_within_the_limits_render() {
    assert_eq!(render(&format!("{{% set a = 1 %}}{{{{ a{} }}}}", "+a".repeat(256))).unwrap(), "257");
    assert_eq!(render(&format!("{{% if a %}}{}{{% else %}}b{{% endif %}}", "{% elif a %}".repeat(256))).unwrap(), "b");
    let (open, close) = ("{% if true %}".repeat(32), "{% endif %}".repeat(32));
    assert_eq!(render(&format!("{open}{{{{ {}1{} }}}}{close}", "(".repeat(32), ")".repeat(32))).unwrap(), "1");
    let slices = repeated("[1]", "ns.x[0:]").replace("99999", "9999");
    assert_eq!(render(&format!("{slices}{{{{ ns.x }}}}")).unwrap(), "[1]");
}

#[test]
fn a_long_chat_has_fuel_for_a_template_that_searches_it_at_every_turn() {
    let template = "{% for turn in messages %}{% for other in messages[:loop.index] %}\
        {% if other.role == 'system' and other.content != turn.content %}!{% endif %}{% endfor %}.{% endfor %}";
    let chat = Chat::new(&vec![Message::new("user", "hi"); 450]);
    assert_eq!(ChatTemplate::new(template).render(&chat).unwrap(), ".".repeat(450));
}

#[test]
fn a_damaged_tokenizer_is_an_error() {
    let model = read_json(&Folder::tiny("llama").path().join("tokenizer.json"))["model"].take();
    let with = |key: &str, value| {
        let mut model = model.clone();
        model[key] = value;
        json!({"model": model})
    };
    let precompiled = |map| json!({"type": "Precompiled", "precompiled_charsmap": map});
    for (keys, words) in [
        (with("continuing_subword_prefix", json!("####")), "`continuing_subword_prefix`"),
        (json!({"normalizer": precompiled(json!("!"))}), "`Precompiled`"),
        (json!({"normalizer": precompiled(json!("AAAAAA=="))}), "`Precompiled`"),
        (json!({"normalizer": {"type": "Sequence", "normalizers": [precompiled(json!("/////w=="))]}}), "`Precompiled`"),
        (json!({"normalizer": precompiled(json!(null))}), "`Precompiled`"),
        (json!({"model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": [["a", "b"]]}}), "is malformed"),
    ] {
        assert_says(Folder::tiny("llama").set("tokenizer.json", keys).open(), words);
    }
}

#[test]
fn a_tokenizer_that_panics_on_a_text_fails_that_text() {
    let single = json!([{"SpecialToken": {"id": "<lost>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]);
    let adding = json!({"type": "TemplateProcessing", "single": single, "pair": [], "special_tokens": {}});
    let tokenizer = Folder::tiny("llama").set("tokenizer.json", json!({"post_processor": adding})).tokenizer();
    assert_says(tokenizer.encode("a"), "cannot be tokenized");
}
