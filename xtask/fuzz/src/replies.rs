//! The parser of replies, on any tokens in any format. It must not panic, must give only whole calls, and must give the
//! same reply when the text comes byte by byte.

#![no_main]

#[path = "../../../crates/decode-text/tests/text/format/toy.rs"]
mod toy;

use std::sync::{Arc, LazyLock};

use decode_core::{TokenId, Vocabulary};
use decode_text::format::{Format, Reply, ToolChoice, Turn};
use decode_text::{Chat, Encoder};
use libfuzzer_sys::fuzz_target;
use serde_json::{Map, Value, json};

use self::toy::{ALL_WAYS, END, TEMPLATES, Toy};

/// A format, and a reply in it from which the input can borrow.
struct Subject {
    toy: Arc<Toy>,
    turn: Turn,
    sample: Vec<TokenId>,
}

static SUBJECTS: LazyLock<Vec<Subject>> = LazyLock::new(|| {
    TEMPLATES.iter().flat_map(|(_, template)| ALL_WAYS.map(|markers| subject(Toy::new(template, markers)))).collect()
});

fn subject(toy: Arc<Toy>) -> Subject {
    let properties = json!({"s": {"type": "string"}, "n": {"type": ["number", "string"]}, "o": {"type": "object"}});
    let tools = [json!({"name": "f", "parameters": {"properties": properties}}), json!({"name": "f_g"})];
    let arguments = json!({"s": "a'\"\\\né", "n": -1.5, "o": {"k": [true, null, "x"]}});
    let call = json!({"id": "call00001", "function": {"name": "f", "arguments": arguments}});
    let reply = json!({"role": "assistant", "reasoning_content": "r", "content": "t", "tool_calls": [call, call]});
    let chat = Chat::from_json(vec![reply]).unwrap().add_generation_prompt(false);
    let sample = toy.encode(&toy.chat_template().unwrap().render(&chat).unwrap()).unwrap();
    let turn = Format::find(toy.clone()).turn(&[], &[END]).tools(&tools, ToolChoice::Auto).unwrap();
    Subject { toy, turn, sample }
}

fn read(turn: &Turn, tokens: impl Iterator<Item = TokenId>) -> Reply {
    let (mut parser, mut deltas) = (turn.parser(0), Vec::new());
    tokens.for_each(|token| parser.push(token, &mut deltas));
    parser.finish(&mut deltas);
    deltas.iter().collect()
}

fuzz_target!(|data: &[u8]| {
    let [subject, data @ ..] = data else { return };
    let Subject { toy, turn, sample } = &SUBJECTS[usize::from(*subject) % SUBJECTS.len()];
    // Two bytes are one token, or a stretch of the sample.
    let tokens_of = |pair: &[u8]| match (pair[0], usize::from(pair[1])) {
        (high @ 0..2, low) => vec![TokenId::from(high) * 256 + low as TokenId],
        (len, start) => sample.iter().copied().skip(start * sample.len() / 256).take(len.into()).collect(),
    };
    let tokens: Vec<_> = data.chunks_exact(2).flat_map(tokens_of).collect();

    let reply = read(turn, tokens.iter().copied());
    for call in &reply.tool_calls {
        assert!(["f", "f_g"].contains(&&*call.name));
        serde_json::from_str::<Map<String, Value>>(&call.arguments).unwrap();
    }
    let added = toy.added_tokens();
    let bytes = |&token: &TokenId| match toy.bytes(token) {
        _ if added.contains(&token) => vec![token],
        bytes => bytes.iter().copied().map(TokenId::from).collect(),
    };
    assert_eq!(read(turn, tokens.iter().flat_map(bytes)), reply);
});
