//! The engine, as an app would use it.

mod chats;
mod defaults;
mod device;
mod errors;
mod generation_config;
mod handle;
mod heads;
mod keys;
mod memory;
mod prediction;
mod rendering;
mod replies;
mod running;
mod same_answer;
mod suffix;

use decode_checkpoint::Checkpoint;
use decode_core::{FnModel, Limits, TokenId};
use decode_engine::{Answer, Engine, LoadOptions, Request};
use serde_json::{Value, json};
use tempfile::TempDir;

const VOCAB_SIZE: usize = 384;
/// The tiny Llama's special tokens, `<|eos|>` and `<|pad|>`.
const END: TokenId = 1;
const PAD: TokenId = 2;

const TEMPLATE: &str = "{% if tools %}tools {{ tools | tojson }}\n{% endif %}\
    {% for turn in messages %}{{ turn.role }}: {{ turn.content }}<|eos|>{% endfor %}\
    {% if add_generation_prompt %}assistant:{% if enable_thinking is false %} brief{% endif %}{% endif %}";

fn tiny(name: &str) -> String {
    format!("{}/../../xtask/tests/data/tiny/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// One thread each, as tests run side by side.
fn options() -> LoadOptions {
    LoadOptions::new().threads(1)
}

fn engine() -> Engine {
    Engine::open_with(tiny("llama"), &options()).unwrap()
}

/// A copy of the tiny Llama with a chat template and these other files.
fn checkpoint_with(files: &[(&str, &str)]) -> TempDir {
    checkpoint_of("llama", files)
}

fn checkpoint_of(model: &str, files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in ["config.json", "model.safetensors", "tokenizer.json"] {
        std::fs::copy(format!("{}/{file}", tiny(model)), folder.path().join(file)).unwrap();
    }
    for (name, text) in [("chat_template.jinja", TEMPLATE)].iter().chain(files) {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn chat_engine() -> Engine {
    Engine::open_with(checkpoint_with(&[]).path(), &options()).unwrap()
}

/// An engine on the tiny tokenizer whose model has these logits after a sequence.
fn scripted(mut logits: impl FnMut(&[TokenId]) -> Vec<f32> + Send + 'static) -> Engine {
    let model = FnModel::with_limits(Limits::new(VOCAB_SIZE), move |tokens| Ok(logits(tokens)));
    Engine::new(model, Checkpoint::open(tiny("llama")).unwrap().tokenizer().clone(), &[END])
}

/// An engine whose model answers a prompt of one token with `text`, in which special tokens may be named.
fn saying(text: &str) -> Engine {
    let script = engine().tokenizer().encode_bare(text).unwrap();
    scripted(move |tokens| {
        let next = script.get(tokens.len() - 1).copied().unwrap_or(END);
        (0..VOCAB_SIZE as TokenId).map(|token| if token == next { 20.0 } else { 0.0 }).collect()
    })
}

/// A request for 12 tokens after a short prompt, with `keys` laid over it.
fn request(keys: &Value) -> Request {
    let defaults = Request::new().prompt("the river, the market, the river, the mar").max_new_tokens(12);
    Request::from_json(&keys.to_string()).unwrap().with_defaults(&defaults)
}

fn answer(engine: &mut Engine, keys: Value) -> Answer {
    engine.generate(request(&keys)).unwrap_or_else(|error| panic!("{keys}: {error}"))
}

/// The answer's JSON without its statistics.
fn results(answer: &Answer) -> Value {
    with(&answer.to_json(), json!({"stats": null}))
}

fn with(base: &Value, keys: Value) -> Value {
    let mut merged = base.clone();
    merged.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    merged
}
