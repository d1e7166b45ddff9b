use std::sync::Arc;

use decode_text::format::{Format, Reply, ToolChoice, Turn};
use decode_text::{Encoder, Tokenizer};
use serde_json::{Value, json};

use super::toy::template;
use super::{calls, deltas};
use crate::common::Folder;

/// It shows neither reasoning nor calls.
const PLAIN: &str = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|eos|>{% endfor %}\
    {% if add_generation_prompt %}assistant: {% endif %}";

fn turn(chat_template: &str, fields: Value) -> (Arc<Tokenizer>, decode_text::Result<Turn>) {
    let config =
        json!({"chat_template": chat_template, "response_template": {"start_anchor": "assistant", "fields": fields}});
    let tokenizer = Arc::new(Folder::tiny("llama").write("tokenizer_config.json", config.to_string()).tokenizer());
    let properties = json!({"zip": {"type": "string"}, "seats": {"type": "integer"}});
    let tools = [json!({"name": "book", "parameters": {"properties": properties}})];
    (tokenizer.clone(), Format::find(tokenizer).turn(&[], &[1]).tools(&tools, ToolChoice::Auto))
}

fn read(fields: Value, text: &str) -> Reply {
    let (tokenizer, turn) = turn(PLAIN, fields);
    deltas(&turn.unwrap(), &tokenizer.encode_bare(text).unwrap()).iter().collect()
}

#[test]
fn each_kind_of_declared_content_is_read() {
    let named = json!({"type": "function", "function": {"name": "{name}", "arguments": "{content}"}});
    let cases = [
        (
            json!({"open_pattern": r"\s*<use>", "close": "</use>", "repeats": true, "content": "json",
                "transform": {"type": "function", "function": "{content}"}}),
            "\n<use>\n{\"name\": \"book\", \"arguments\": {\"zip\": \"00420\", \"seats\": 2}}\n</use>\
             <use>{\"name\":\"book\",\"arguments\":{}}</use>",
        ),
        (
            json!({"open": "<use>", "close": "</use>", "content": "json", "transform_each": true,
                "transform": {"function": {"name": "{tool}", "arguments": "{with}"}}}),
            "<use>[\n {\"tool\": \"book\", \"with\": {\"zip\": \"00420\", \"seats\": 2}},\n {\"tool\": \"book\", \"with\": {}}\n]</use>",
        ),
        (
            json!({"open_pattern": r"<use>\s*<tool=(?P<name>[^>\n]+)>", "close_pattern": r"</tool>\s*</use>", "repeats": true,
                "content": "xml-inline", "transform": named,
                "content_args": {"tag_pattern": r"<in=(?P<key>[^>\n]+)>\s*(?P<value>.*?)\s*</in>"}}),
            "<use>\n<tool=book>\n<in=zip>\n00420\n</in>\n<in=seats>2</in>\n</tool>\n</use>\n<use><tool=book></tool></use>",
        ),
        (
            json!({"open_pattern": r"<use>(?:call|run):(?P<name>\w+)", "close": "</use>", "repeats": true, "content": "json",
                "content_args": {"unquoted_keys": true, "string_delims": [["<q>", "<q>"]]}, "transform": named}),
            "<use>call:book{zip:<q>00420<q>,seats:2}</use><use>run:book{}</use>",
        ),
        (
            json!({"open": ["<use>", "<do>"], "close": "</use>", "content": "python-call-list", "transform_each": true,
                "transform": {"function": {"name": "{name}", "arguments": "{arguments}"}}}),
            "<do>[book(zip='00420', seats=2), book()]</use>",
        ),
    ];
    for (field, text) in cases {
        let fields = json!({"thinking": {"open": "<muse>", "close": "</muse>"}, "tool_calls": field, "content": {}});
        let reply = read(fields, &format!("<muse>\nHm.\n</muse>\nAt once.{text}"));
        let expected = json!([["book", {"zip": "00420", "seats": 2}], ["book", {}]]);
        assert_eq!((&*reply.reasoning, &*reply.content, calls(&reply)), ("Hm.", "At once.", expected), "{text}");
    }
}

#[test]
fn declared_markers_around_the_answer_are_no_part_of_it() {
    let fields =
        json!({"content": {"open": "<say>", "close": "</say>"}, "tool_calls": {"open": "<use>", "content": "json"}});
    assert_eq!(read(fields, "<say>Yes.</say><|eos|>").content, "Yes.");
}

#[test]
fn the_template_s_white_space_is_kept_where_the_markers_agree_and_else_the_declaration_wins() {
    let lark = |fields| turn(template("json"), fields).1.unwrap().grammar().unwrap().unwrap().lark;
    let declaring =
        |open: &str| json!({"tool_calls": {"open": open, "close": "</call>", "repeats": true, "content": "json"}});
    assert_eq!(lark(declaring("<call>")), lark(json!({})));
    assert!(lark(declaring("<use>")).contains("\"<use>\""));
}

#[test]
fn a_declaration_that_no_layout_fits_gives_no_calls() {
    for field in [
        json!({"open": "<use>", "content": "kv-lines"}),
        json!({"open_pattern": r"(?<!x)<use>", "content": "json"}),
        json!({"open": "", "content": "json"}),
        json!(7),
    ] {
        assert!(turn(PLAIN, json!({"tool_calls": field})).1.is_err(), "{field}");
    }
}
