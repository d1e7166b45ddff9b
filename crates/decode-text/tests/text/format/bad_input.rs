use decode_text::Encoder;
use decode_text::format::{Format, Reply, ToolChoice};
use serde_json::json;

use super::toy::{ALL_WAYS, END, MarkersAre, TEMPLATES, Toy, template};
use super::{Model, calls, deltas, message};

#[test]
fn a_call_that_is_cut_off_is_flagged_and_never_half_read() {
    let arguments = json!({"pier": "North", "seats": 12, "stops": [1, 2]});
    for (name, template) in TEMPLATES {
        for markers in ALL_WAYS {
            let model = Model::new(template, markers, &arguments);
            let (turn, written) = (model.turn(), model.written(&message(None, "", &[("book", &arguments)])));
            let tokens = model.toy.encode(&written).unwrap();
            for end in 0..tokens.len() {
                let reply: Reply = deltas(&turn, &tokens[..end]).iter().collect();
                let text = model.toy.decode(&tokens[..end], false);
                if reply.tool_calls.is_empty() && text.contains("book") {
                    assert!(reply.has_unfinished_call && reply.content.is_empty(), "{name}, {markers:?}: {text}");
                } else if text.contains("book") {
                    assert_eq!((calls(&reply), &*reply.content), (json!([["book", arguments]]), ""), "{name}: {text}");
                }
            }
        }
    }
}

#[test]
fn a_broken_call_is_flagged_and_kept_as_text() {
    let model = Model::new(template("json"), MarkersAre::Added, &json!({}));
    let call = |arguments| format!("<call>\n{{\"name\": \"book\", \"arguments\": {arguments}}}\n</call>");
    for arguments in [r#"{"a": two}"#, r#"{"a" 1}"#, r#"{"a": 1,}"#, "[1]", r#"{"a": "\ud83d"}"#, r#"{"a": 1e999}"#] {
        let reply = model.read(&format!("{}{}", call(arguments), call("{}")));
        assert_eq!((calls(&reply), reply.has_unfinished_call), (json!([["book", {}]]), true), "{arguments}");
        assert_eq!(reply.content, call(arguments));
    }
}

#[test]
fn a_call_of_another_tool_is_text() {
    for (name, text) in
        [("json", "<call>\n{\"name\": \"rm\", \"arguments\": {}}\n</call>"), ("bare", "{\"name\": \"Bob\"}")]
    {
        let reply = Model::new(template(name), MarkersAre::Added, &json!({})).read(text);
        assert_eq!((&*reply.content, calls(&reply)), (text, json!([])));
    }
}

#[test]
fn long_runs_of_white_space_are_not_held_back() {
    let model = Model::new(template("json"), MarkersAre::Text, &json!({}));
    for start in ["", "<call>"] {
        let (mut parser, mut deltas) = (model.turn().parser(0), Vec::new());
        parser.push_text(&format!("{start}{}", "\n".repeat(1000)), &mut deltas);
        assert!(deltas.iter().collect::<Reply>().content.len() >= 999);
    }
}

#[test]
fn tools_are_refused_where_no_format_is_found_unless_no_call_is_wanted() {
    let turns =
        "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] %}CALL{% endfor %}<|eos|>{% endfor %}";
    let unreadable = "{{ c.function.name }} {% for k, v in c.function.arguments | items %}{{ k }} {{ v }} {% endfor %}";
    for template in [turns.replace("CALL", ""), turns.replace("CALL", unreadable), "{{ broken".into()] {
        let format = Format::find(Toy::new(&template, MarkersAre::Text));
        let with = |choice| format.turn(&[], &[END]).tools(&[json!({"name": "book"})], choice);
        let error = with(ToolChoice::Auto).unwrap_err().to_string();
        assert!(error.starts_with("`tools` cannot be called") && error.contains("`tool_choice`"), "{error}");
        assert!(with(ToolChoice::None).unwrap().grammar().unwrap().is_none());
    }
}

#[test]
fn a_malformed_tool_or_choice_is_named() {
    let format = Format::find(Toy::new(template("json"), MarkersAre::Text));
    let book = json!({"name": "book"});
    for (tools, choice, message) in [
        (vec![book.clone(), json!({"type": "web_search"})], ToolChoice::Auto, "`tools[1]` has no `name`"),
        (vec![book.clone(), book.clone()], ToolChoice::Auto, "`tools[1]` has the name `book`, as an earlier"),
        (vec![json!({"name": "a\"b"})], ToolChoice::Auto, "`tools[0]` must have a `name` of"),
        (vec![json!({"name": "a", "parameters": {"type": "string"}})], ToolChoice::Auto, "Schema of an object"),
        (vec![json!({"name": "a", "strict": 1})], ToolChoice::Auto, "true or false as its `strict`"),
        (vec![book], ToolChoice::Function("rm".into()), "`tool_choice` names the function \"rm\""),
        (vec![], ToolChoice::Required, "`tool_choice` asks for a call, and there are no `tools`"),
    ] {
        let error = format.turn(&[], &[END]).tools(&tools, choice).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
