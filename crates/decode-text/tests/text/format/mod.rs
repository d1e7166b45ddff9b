//! Formats are found from templates, and replies are read by them. The engine's tests have the grammars.

mod bad_input;
mod declared;
mod reading;
mod toy;

use std::sync::Arc;

use decode_core::TokenId;
use decode_text::format::{Delta, Format, Reply, ToolChoice, Turn};
use decode_text::{Chat, Encoder};
use serde_json::{Value, json};

use self::toy::{END, MarkersAre, Toy};

/// A model's tokenizer and format, and a chat that offers it the tool `book` and the tool `book_all`.
struct Model {
    toy: Arc<Toy>,
    format: Format,
    tools: Vec<Value>,
}

impl Model {
    /// The tool `book` takes arguments of the kinds that `arguments` have.
    fn new(template: &str, markers: MarkersAre, arguments: &Value) -> Self {
        let kind = |value: &Value| match value {
            Value::String(_) => json!({"type": "string"}),
            Value::Number(_) => json!({"type": "number"}),
            Value::Bool(_) => json!({"type": "boolean"}),
            Value::Null => json!({"type": ["string", "null"]}),
            Value::Array(_) => json!({"type": "array"}),
            Value::Object(_) => json!({"type": "object"}),
        };
        let properties: Value = arguments.as_object().unwrap().iter().map(|(key, value)| (key, kind(value))).collect();
        let tool = |name, properties| json!({"type": "function", "function": {"name": name, "parameters": {"properties": properties}}});
        let toy = Toy::new(template, markers);
        Self {
            format: Format::find(toy.clone()),
            toy,
            tools: vec![tool("book", properties), tool("book_all", json!({}))],
        }
    }

    fn render(&self, reply: Option<&Value>) -> String {
        let messages = [json!({"role": "user", "content": "Plan it."})].into_iter().chain(reply.cloned()).collect();
        let chat = Chat::from_json(messages).unwrap().tools(self.tools.clone()).add_generation_prompt(reply.is_none());
        self.toy.chat_template().unwrap().render(&chat).unwrap()
    }

    /// What the model would write for `reply`, with its end token.
    fn written(&self, reply: &Value) -> String {
        self.render(Some(reply)).strip_prefix(&self.render(None)).expect("the prompt stays").to_owned()
    }

    fn turn(&self) -> Turn {
        let prompt = self.toy.encode(&self.render(None)).unwrap();
        self.format.turn(&prompt, &[END]).tools(&self.tools, ToolChoice::Auto).unwrap()
    }

    fn read(&self, text: &str) -> Reply {
        deltas(&self.turn(), &self.toy.encode(text).unwrap()).iter().collect()
    }
}

/// Each token's deltas, kept apart from those of the others.
fn deltas(turn: &Turn, tokens: &[TokenId]) -> Vec<Delta> {
    let (mut parser, mut all, mut new) = (turn.parser(0), Vec::new(), Vec::new());
    for &token in tokens {
        parser.push(token, &mut new);
        all.append(&mut new);
    }
    parser.finish(&mut new);
    [all, new].concat()
}

fn message(reasoning: Option<&str>, content: &str, calls: &[(&str, &Value)]) -> Value {
    let call = |(index, (name, arguments)): (usize, &(&str, &Value))| json!({"id": format!("call0000{index}"), "type": "function", "function": {"name": name, "arguments": arguments}});
    let calls: Vec<_> = calls.iter().enumerate().map(call).collect();
    json!({"role": "assistant", "content": content, "reasoning_content": reasoning, "tool_calls": calls})
}

/// The calls of `reply`, as a list of pairs of a name and arguments.
fn calls(reply: &Reply) -> Value {
    reply.tool_calls.iter().map(|call| json!([call.name, call.arguments.parse::<Value>().unwrap()])).collect()
}
