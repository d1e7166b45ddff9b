//! The fields of a Responses request.

use decode_engine::Key;
use serde_json::Value;

use crate::fault::{Fault, Result};
use crate::openai::settings;
use crate::request::{Body, Fields, Turns, function_tool};

const STATELESS: &str = "this server stores nothing; send the whole conversation as input, with store set to false";

pub(super) fn translate(body: &mut Body) -> Result<()> {
    let fields = &mut body.fields;
    fields.refuse(&["previous_response_id", "conversation", "prompt"], STATELESS)?;
    fields.refuse(&["context_management", "moderation"], "this server only runs a model of text")?;
    fields.allow_only("background", false)?;
    // The first counts only the calls of tools that a provider runs.
    fields.pass_over(&["max_tool_calls", "stream_options", "access_programs", "background_options"]);
    let included: Vec<String> = fields.take("include")?.unwrap_or_default();
    if included.iter().any(|part| part == "message.output_text.logprobs") {
        return Err(Fault::unsupported("include", "log-probabilities are given by /v1/chat/completions"));
    }

    let messages = messages(fields)?;
    body.set("input", Key::Messages, messages)?;
    body.refuse_logprobs()?;
    body.read_token_limit("max_output_tokens")?;
    match body.fields.take::<String>("truncation")?.as_deref() {
        None | Some("disabled") => {}
        Some("auto") => body.set("truncation", Key::Truncate, "oldest_turns")?,
        Some(_) => return Err(Fault::invalid("truncation", "must be auto or disabled")),
    }
    settings::read_reasoning(body)?;
    if let Some(mut text) = body.fields.object("text")? {
        if let Some(format) = text.object("format")? {
            settings::read_format(body, "text.format", format)?;
        }
        text.allow_only("verbosity", "medium")?;
        text.finish()?;
    }
    settings::read_tools(body, |mut tool| {
        let function = function_tool(&mut tool, "parameters")?;
        tool.pass_over(&["type", "output_schema"]);
        tool.finish().map(|()| function)
    })
}

fn messages(fields: &mut Fields) -> Result<Vec<Value>> {
    let mut turns = Turns::default();
    if let Some(instructions) = fields.take::<String>("instructions")? {
        turns.text("system", &instructions);
    }
    match fields.string("input")? {
        Some(text) => turns.text("user", &text),
        None => fields.objects("input")?.into_iter().try_for_each(|item| add_item(item, &mut turns))?,
    }
    Ok(turns.into_messages())
}

/// Clients send our own items back with whatever their SDK has added, so only what the model reads is looked at.
fn add_item(mut item: Fields, turns: &mut Turns) -> Result<()> {
    let is_reference = !item.has("role") && item.has("id");
    let kind = item.take::<String>("type")?;
    match kind.as_deref().unwrap_or(if is_reference { "item_reference" } else { "message" }) {
        "message" => {
            let role: String = item.require("role")?;
            if !["user", "assistant", "system", "developer"].contains(&role.as_str()) {
                return Err(Fault::invalid(item.place_of("role"), "must be user, assistant, system or developer"));
            }
            turns.text(&role, &item.required_text("content", text_part)?);
        }
        "reasoning" => {
            let (content, summary) = (item.text("content", text_part)?, item.text("summary", text_part)?);
            turns.reasoning(if content.is_empty() { &summary } else { &content });
        }
        "function_call" => {
            let arguments: String = item.require("arguments")?;
            turns.call(item.require("call_id")?, item.require("name")?, arguments.into());
        }
        "function_call_output" => turns.result(item.require("call_id")?, item.required_text("output", text_part)?),
        "item_reference" => return Err(Fault::unsupported(item.place_of("id"), STATELESS)),
        kind => return Err(item.unknown_type(kind, "message, reasoning, function_call or function_call_output")),
    }
    Ok(())
}

fn text_part(mut part: Fields) -> Result<String> {
    match part.require::<String>("type")?.as_str() {
        "input_text" | "output_text" | "reasoning_text" | "summary_text" | "text" => part.require("text"),
        "refusal" => part.require("refusal"),
        kind => Err(part.unknown_type(kind, "text, as this server only runs a model of text")),
    }
}
