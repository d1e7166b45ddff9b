//! The server, as its clients see it, on loopback.

mod access;
mod anthropic;
mod chat;
mod client;
mod completions;
mod endpoints;
mod load;
mod refusals;
mod responses;

use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex};

use decode_core::{FnModel, Limits, TokenId};
use decode_engine::{Encoder, Engine, Handle, LoadOptions};
use decode_server::{LogEntry, Options, Server};
use serde_json::{Value, json};

use self::client::{Client, chat_model, eventually};

const VOCAB_SIZE: TokenId = 384;
const END: TokenId = 1;
/// What the template begins an answer with.
const OPENING: &str = "<turn>assistant\n";
/// A reply with a part of each kind.
const BUSY_REPLY: &str = "<think>\nRain?\n</think>\n\nI’ll look.\n\
    <call>\n{\"name\": \"weather\", \"arguments\": {\"city\": \"Oslo\"}}\n</call>\n\
    <call>\n{\"name\": \"weather\", \"arguments\": {\"city\": \"Rome\"}}\n</call>";

static TOKENIZER: LazyLock<Arc<dyn Encoder>> = LazyLock::new(|| tiny().tokenizer().clone());

fn tiny() -> Engine {
    Engine::open_with(chat_model().path(), &LoadOptions::new().threads(1)).unwrap()
}

/// An engine whose model picks the byte that `next` gives for the text so far, or else ends.
fn scripted(mut next: impl FnMut(&[u8]) -> Option<u8> + Send + 'static) -> Engine {
    let model = FnModel::with_limits(Limits::new(VOCAB_SIZE as usize).context(1 << 16), move |tokens| {
        let text: Vec<u8> = tokens.iter().flat_map(|&token| TOKENIZER.bytes(token)).copied().collect();
        let byte = next(&text);
        let is_next = |token| byte.map_or(token == END, |byte| TOKENIZER.bytes(token) == [byte]);
        Ok((0..VOCAB_SIZE).map(|token| if is_next(token) { 20.0 } else { 0.0 }).collect())
    });
    Engine::new(model, TOKENIZER.clone(), &[END])
}

/// A running server, and a client of it.
struct Served {
    client: Client,
    engine: Handle,
    server: Server,
    log: Arc<Mutex<Vec<LogEntry>>>,
    /// What a scripted model last answered, up to the opening of its answer.
    prompt: Arc<Mutex<String>>,
}

impl Served {
    fn new(engine: Engine) -> Self {
        Self::with(engine, |options| options)
    }

    fn with(engine: Engine, adjust: impl FnOnce(Options) -> Options) -> Self {
        let (engine, log) = (engine.spawn().unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let entries = log.clone();
        let options = Options::new("tiny/llama").address(([127, 0, 0, 1], 0));
        let options = options.log(move |entry| entries.lock().unwrap().push(entry.clone()));
        let server = Server::start(engine.clone(), adjust(options)).unwrap();
        Self { client: Client::new(server.address()), engine, server, log, prompt: Arc::default() }
    }

    /// Its model answers every chat with `reply`, a byte at a time.
    fn saying(reply: &'static str) -> Self {
        let prompt = Arc::<Mutex<String>>::default();
        let seen = prompt.clone();
        let engine = scripted(move |text| {
            let start = text.windows(OPENING.len()).rposition(|window| window == OPENING.as_bytes())?;
            let next = reply.as_bytes().strip_prefix(&text[start + OPENING.len()..])?.first().copied();
            seen.lock().unwrap().replace_range(.., &String::from_utf8_lossy(&text[..start]));
            next
        });
        Self { prompt, ..Self::new(engine) }
    }

    fn prompt(&self) -> String {
        self.prompt.lock().unwrap().replace("<|eos|>", "|").replace("<turn>", "")
    }

    /// The entry of the request that ended in this place.
    fn logged(&self, place: usize) -> LogEntry {
        eventually("logged", || self.log.lock().unwrap().len() > place);
        self.log.lock().unwrap()[place].clone()
    }
}

impl Deref for Served {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

fn city_schema() -> Value {
    json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]})
}

fn with(base: &Value, more: Value) -> Value {
    let mut merged = base.clone();
    merged.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    merged
}

fn streamed(body: &Value) -> Value {
    with(body, json!({"stream": true}))
}

/// What each of `values` has at `pointer`, where it has something.
fn picked(values: &[Value], pointer: &str) -> Vec<Value> {
    values.iter().filter_map(|value| value.pointer(pointer)).filter(|value| !value.is_null()).cloned().collect()
}

fn joined(values: &[Value], pointer: &str) -> String {
    picked(values, pointer).iter().map(|text| text.as_str().unwrap()).collect()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}
