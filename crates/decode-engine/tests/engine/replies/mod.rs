//! A chat's reply: its message and deltas, its calls and its reasoning.

mod calls;
mod keys;
mod reasoning;
#[path = "../../../../decode-text/tests/text/format/toy.rs"]
mod toy;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use decode_core::{FnModel, Limits, Rng, TokenId, Vocabulary};
use decode_engine::{Answer, Encoder, Engine, Reply, Request, Result};
use serde_json::{Value, json};

use self::toy::{END, MarkersAre, Toy};
use crate::with;

/// An engine whose model has a text in mind.
struct Bot {
    engine: Engine,
    toy: Arc<Toy>,
    mind: Arc<Mutex<Mind>>,
}

#[derive(Default)]
struct Mind {
    prompt_len: usize,
    text: Vec<TokenId>,
    /// Whether it only leans towards pieces of the text, and otherwise has random logits.
    is_muddled: bool,
}

impl Mind {
    fn logits(&self, tokens: &[TokenId], toy: &Toy) -> Vec<f32> {
        let (mut hasher, said) = (DefaultHasher::new(), tokens.get(self.prompt_len..).unwrap_or_default());
        said.hash(&mut hasher);
        let mut rng = Rng::new(hasher.finish());
        let mut logits: Vec<_> = (0..toy.vocab_size()).map(|_| rng.uniform() as f32).collect();
        if self.is_muddled {
            for (place, &token) in self.text.iter().enumerate() {
                let before = self.text[..place].iter().rev().zip(said.iter().rev());
                let shared = before.take(2).take_while(|(one, other)| one == other).count();
                logits[token as usize] = logits[token as usize].max(3.0 + 3.0 * shared as f32);
            }
        } else {
            let bytes = |tokens: &[TokenId]| tokens.iter().flat_map(|&token| toy.bytes(token)).copied().collect();
            let (text, said): (Vec<u8>, Vec<u8>) = (bytes(&self.text), bytes(said));
            logits[END as usize] = 20.0;
            for token in toy.first_tokens(text.strip_prefix(&said[..]).unwrap_or_default()) {
                logits[token as usize] = 30.0 + 5.0 * toy.bytes(token).len() as f32;
            }
        }
        logits
    }
}

impl Bot {
    fn new(template: &str, markers: MarkersAre) -> Self {
        let (toy, mind) = (Toy::new(toy::template(template), markers), Arc::<Mutex<Mind>>::default());
        let (shared, words) = (mind.clone(), toy.clone());
        let model = FnModel::with_limits(Limits::new(toy.vocab_size()), move |tokens| {
            Ok(shared.lock().unwrap().logits(tokens, &words))
        });
        Self { engine: Engine::new(model, toy.clone(), &[END]), toy, mind }
    }

    /// A question with these keys, to which the model would like to answer `text`.
    fn request(&self, text: &str, keys: Value) -> Result<Request> {
        let keys = with(&json!({"messages": [{"role": "user", "content": "Plan it."}]}), keys);
        let request = Request::from_json(&keys.to_string())?;
        let mut mind = self.mind.lock().unwrap();
        mind.prompt_len = self.toy.encode(&self.engine.render_prompt(&request).unwrap_or_default()).unwrap().len();
        mind.text = self.toy.encode(text).unwrap();
        Ok(request)
    }

    /// Also checks that each sequence's deltas add up to its message.
    fn try_answer(&mut self, text: &str, keys: Value) -> Result<Answer> {
        let (request, mut sums) = (self.request(text, keys)?, Vec::<Reply>::new());
        for event in self.engine.stream(request)? {
            let event = event?;
            for delta in event.deltas() {
                sums.resize_with(sums.len().max(delta.index + 1), Reply::default);
                delta.parts.iter().for_each(|part| sums[delta.index].add(part));
            }
            if let Some(answer) = event.answer() {
                assert_eq!(sums, answer.messages);
                return Ok(answer.clone());
            }
        }
        unreachable!("the last event has the answer");
    }

    fn answer(&mut self, text: &str, keys: Value) -> Answer {
        self.try_answer(text, keys.clone()).unwrap_or_else(|error| panic!("{keys}: {error}"))
    }

    fn message(&mut self, text: &str, keys: Value) -> Reply {
        self.answer(text, keys).messages.remove(0)
    }

    /// What the model would write for a reply with these calls, which are pairs of a name and arguments.
    fn written(&self, reasoning: Option<&str>, content: &str, calls: &Value) -> String {
        let call = |call: &Value| json!({"id": "call00001", "function": {"name": call[0], "arguments": call[1]}});
        let calls: Value = calls.as_array().unwrap().iter().map(call).collect();
        self.written_for(
            json!({"role": "assistant", "reasoning_content": reasoning, "content": content, "tool_calls": calls}),
        )
    }

    fn written_for(&self, message: Value) -> String {
        let render = |messages: Vec<Value>| {
            let opens = messages.len() == 1;
            let chat = decode_text::Chat::from_json(messages).unwrap().add_generation_prompt(opens);
            self.toy.chat_template().unwrap().render(&chat).unwrap()
        };
        let question = json!({"role": "user", "content": "Plan it."});
        render(vec![question.clone(), message]).strip_prefix(&render(vec![question])).unwrap().to_owned()
    }
}

fn tool(name: &str, parameters: Value) -> Value {
    json!({"type": "function", "function": {"name": name, "parameters": parameters}})
}

/// The tools `book`, which takes a pier and perhaps a number of seats, and `wait`.
fn tools() -> Value {
    let properties = json!({"pier": {"type": "string"}, "seats": {"type": "integer"}});
    json!([
        tool("book", json!({"type": "object", "properties": properties, "required": ["pier"]})),
        tool("wait", Value::Null)
    ])
}

/// The calls of `reply`, as a list of pairs of a name and arguments.
fn calls(reply: &Reply) -> Value {
    reply.tool_calls.iter().map(|call| json!([call.name, call.arguments.parse::<Value>().unwrap()])).collect()
}
