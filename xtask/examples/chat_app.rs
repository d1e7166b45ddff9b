//! An agent: the model calls a tool, is given its result, and then answers.
//! Run `cargo run --release -p xtask --example chat_app [MODEL] [QUESTION]`.

use anyhow::{Context, bail};
use decode_engine::{Engine, Part, Request, ToolCall};
use serde_json::{Value, json};

const MAX_ROUNDS: usize = 4;

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let mut engine = Engine::open(arguments.next().unwrap_or("ibm-granite/granite-4.0-350m".into()))?;
    let question = arguments.next().unwrap_or("Do I need an umbrella in Oslo today?".into());

    let city = json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    let weather = json!({"name": "get_weather", "description": "Today's weather in a city.", "parameters": city});
    let tools = [json!({"type": "function", "function": weather})];

    let mut messages = vec![json!({"role": "user", "content": question})];
    for _ in 0..MAX_ROUNDS {
        let mut stream = engine.stream(Request::new().messages(&messages).tools(&tools).max_new_tokens(200))?;
        let answer = loop {
            let event = stream.next().context("the last event has the answer")??;
            event.deltas().iter().flat_map(|delta| &delta.parts).for_each(show);
            if let Some(answer) = event.into_outcome() {
                break answer?;
            }
        };
        println!("\n[{} of {} prompt tokens were cached]", answer.stats.cached_tokens, answer.stats.prompt_tokens);

        let reply = answer.message().context("a chat's answer has a message")?;
        if reply.has_unfinished_call {
            bail!("a call was cut off; raise max_new_tokens");
        }
        if reply.tool_calls.is_empty() {
            return Ok(());
        }
        messages.push(reply.to_json());
        for call in &reply.tool_calls {
            messages.push(json!({"role": "tool", "tool_call_id": call.id, "content": run(call)?.to_string()}));
        }
    }
    bail!("the model is still calling tools after {MAX_ROUNDS} rounds")
}

fn show(part: &Part) {
    match part {
        Part::Reasoning(text) => eprint!("{text}"),
        Part::Call { name, .. } => print!("-> {name} "),
        Part::Content(text) | Part::Arguments { text, .. } => print!("{text}"),
        _ => {}
    }
}

/// A call always names a given tool and fits its schema, so the city is there.
fn run(call: &ToolCall) -> anyhow::Result<Value> {
    let arguments: Value = call.arguments.parse()?;
    Ok(json!({"city": arguments["city"], "sky": "rain all day", "celsius": 9}))
}
