//! A chat with streaming, tools, a schema for one turn, top-5 log-probabilities and cancelling.
//! Run `cargo run -p xtask --example chat_app [MODEL]`. The default model's template has no place for tools.

use decode_engine::{Engine, Request};
use serde_json::json;

fn main() -> anyhow::Result<()> {
    let mut engine = Engine::open(std::env::args().nth(1).unwrap_or("HuggingFaceTB/SmolLM2-135M-Instruct".into()))?;
    let city = json!({"type": "object", "properties": {"city": {"enum": ["Lisbon", "Oslo"]}}, "required": ["city"]});
    let mut tools = vec![json!({"type": "function", "function": {"name": "get_weather", "parameters": city}})];
    if let Err(error) = engine.render_prompt(&Request::new().prompt("Hello").tools(&tools)) {
        eprintln!("Going on without tools: {error}");
        tools.clear();
    }
    let turns = [("Which city is the capital of Norway?", Some(&city)), ("Tell me a long story about it.", None)];

    let mut messages = Vec::new();
    for (question, schema) in turns {
        messages.push(json!({"role": "user", "content": question}));
        let request =
            Request::new().messages(&messages).tools(&tools).top_logprobs(5).key("json_schema", json!(schema));
        let (mut stream, mut shown) = (engine.stream(request)?, 0);
        while let Some(event) = stream.next().transpose()? {
            print!("{}", event.text());
            shown += event.tokens().len();
            if shown >= 40 {
                stream.cancel(); // The user has seen enough. The next event has the answer so far.
            }
            if let Some(answer) = event.answer() {
                let sequence = &answer.sequences[0];
                println!("\n[{:?}; the first token's rivals: {:?}]", sequence.finish_reason, sequence.top_logprobs[0]);
                messages.push(json!({"role": "assistant", "content": answer.text()}));
            }
        }
    }
    Ok(())
}
