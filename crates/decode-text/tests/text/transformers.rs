//! Templates and tokenizer files against the answers that `data/transformers/record.py` took from transformers.

use std::fs;
use std::path::{Path, PathBuf};

use decode_core::{TokenId, Vocabulary};
use decode_text::{Chat, ChatTemplate, Encoder};
use serde_json::{Map, Value, json};

use crate::asking;
use crate::common::{Folder, read_json};

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/transformers").join(name)
}

fn fields(value: &Value) -> &Map<String, Value> {
    value.as_object().unwrap()
}

/// The recorded chat, with each call's arguments in a string as OpenAI sends them.
fn chat(recorded: &Value) -> Chat {
    let mut messages = recorded["messages"].as_array().unwrap().clone();
    for call in messages.iter_mut().filter_map(|message| message.get_mut("tool_calls")?.as_array_mut()).flatten() {
        call["function"]["arguments"] = call["function"]["arguments"].to_string().into();
    }
    let mut chat = Chat::from_json(messages).unwrap().continue_final_message(recorded["continue"] == true);
    if let Some(tools) = recorded["tools"].as_array() {
        chat = chat.tools(tools.clone());
    }
    chat.template_kwargs(recorded["kwargs"].as_object().cloned().unwrap_or_default()).unwrap()
}

/// How our rendering differs from the recorded one, which is null for a failure.
fn difference(source: &str, chat: &Chat, expected: &Value) -> Option<String> {
    let ours = ChatTemplate::new(source).token("bos_token", "<|bos|>").token("eos_token", "<|eos|>").render(chat);
    (ours.as_deref().ok() != expected.as_str())
        .then(|| format!("\n  ours   {ours:?}\n  theirs {:?}", expected.as_str()))
}

#[test]
fn templates_with_tools_and_thinking_render_alike() {
    let recorded = read_json(&data("chats.json"));
    let mut differences = Vec::new();
    for (file, texts) in fields(&recorded["templates"]) {
        let source = fs::read_to_string(data(file)).unwrap();
        for (name, expected) in fields(texts) {
            let difference = difference(&source, &chat(&recorded["chats"][name]), expected);
            differences.extend(difference.map(|difference| format!("{file}, {name}:{difference}")));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn expressions_have_pythons_meaning() {
    let recorded = read_json(&data("chats.json"));
    let chat = chat(&recorded["chats"]["one call"]);
    let differences: Vec<_> = fields(&recorded["expressions"])
        .iter()
        .filter_map(|(source, expected)| Some(format!("{source}{}", difference(source, &chat, expected)?)))
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn the_files_beside_the_tokenizer_are_read_alike() {
    let recorded = read_json(&data("tokenizers.json"));
    let texts: Vec<String> = serde_json::from_value(recorded["inputs"]["texts"].clone()).unwrap();
    for (name, case) in fields(&recorded["cases"]) {
        let mut folder = match case["base"].as_str().unwrap() {
            "sentencepiece" => Folder::sentencepiece().remove("tokenizer_config.json"),
            base => Folder::tiny(base),
        };
        for (file, keys) in fields(&case["edits"]) {
            folder = folder.set(file, keys.clone());
        }
        let tokenizer = folder.write("chat_template.jinja", recorded["inputs"]["names"].as_str().unwrap()).tokenizer();

        for (index, text) in texts.iter().enumerate() {
            let tokens = tokenizer.encode(text).unwrap();
            assert_eq!(json!(tokens), case["tokens"][index], "{name}: {text}");
            assert_eq!(tokenizer.decode(&tokens, false), case["decoded"][index], "{name}: {text}");
            assert_eq!(tokenizer.decode(&tokens, true), case["skipped"][index], "{name}: {text}");

            let shown = tokens.iter().filter(|&&token| !tokenizer.is_special(token));
            let bytes: Vec<u8> = shown.flat_map(|&token: &TokenId| tokenizer.bytes(token)).copied().collect();
            let start = usize::from(tokenizer.strips_leading_space() && bytes.starts_with(b" "));
            assert_eq!(str::from_utf8(&bytes[start..]).unwrap(), case["skipped"][index], "{name}: {text}");

            assert_eq!(json!(tokenizer.encode_literal(text).unwrap()), case["literal"][index], "{name}: {text}");
        }
        let names = tokenizer.render_chat(&asking("hi")).unwrap();
        assert_eq!(names, case["names"], "{name}");
    }
}
