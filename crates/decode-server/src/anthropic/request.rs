//! The fields of a Messages request.

use decode_engine::Key;
use serde_json::Value;

use super::messages;
use crate::fault::Result;
use crate::http::json_text;
use crate::request::{Body, Fields, function_choice, function_tool};

pub(super) fn translate(body: &mut Body) -> Result<()> {
    let fields = &mut body.fields;
    fields.refuse(&["container", "compaction", "thread"], "this server stores nothing, and only runs a model")?;
    fields.allow_only("mcp_servers", Value::Array(Vec::new()))?;
    fields.pass_over(&["betas", "anthropic_version", "anthropic_beta", "user_profile_id", "workspace_id"]);
    check_edits(fields)?;

    let mut messages = messages::read(fields)?;
    // An assistant's text at the end is the start of the answer.
    let is_opening = |turn: &Value| turn["role"] == "assistant" && turn.get("tool_calls").is_none();
    match messages.last().filter(|last| is_opening(last)).map(|last| last["content"].as_str().unwrap_or_default()) {
        Some("") => drop(messages.pop()),
        Some(_) => body.suggest(Key::ContinueFinalMessage, true),
        None => {}
    }
    body.set("messages", Key::Messages, messages)?;
    body.read_token_limit("max_tokens")?;
    body.rename("stop_sequences", Key::Stop)?;
    body.refuse_logprobs()?;
    read_thinking(body)?;
    read_output(body)?;
    read_tools(body)
}

/// Old reasoning is the chat template's to keep or drop. No other edit is made.
fn check_edits(fields: &mut Fields) -> Result<()> {
    let Some(mut management) = fields.object("context_management")? else { return Ok(()) };
    for mut edit in management.objects("edits")? {
        let kind: String = edit.require("type")?;
        if !kind.starts_with("clear_thinking") {
            return Err(edit.unknown_type(&kind, "the field truncate to drop old turns"));
        }
    }
    management.finish()
}

fn read_thinking(body: &mut Body) -> Result<()> {
    let Some(mut thinking) = body.fields.object("thinking")? else { return Ok(()) };
    let limit = match thinking.require::<String>("type")?.as_str() {
        "enabled" => thinking.take("budget_tokens")?,
        "adaptive" => None,
        "disabled" => Some(0),
        kind => return Err(thinking.unknown_type(kind, "enabled, adaptive or disabled")),
    };
    body.set_reasoning(limit);
    thinking.pass_over(&["display"]);
    thinking.finish()
}

fn read_output(body: &mut Body) -> Result<()> {
    let mut config = body.fields.object("output_config")?.unwrap_or_default();
    if let Some(effort) = config.take::<String>("effort")? {
        body.set_effort("output_config.effort", &effort)?;
    }
    let formats =
        [("output_config.format", config.object("format")?), ("output_format", body.fields.object("output_format")?)];
    for (field, format) in formats {
        if let Some(mut format) = format {
            format.allow_only("type", "json_schema")?;
            body.set_schema(field, format.require("schema")?, true)?;
            format.finish()?;
        }
    }
    config.finish()
}

fn read_tools(body: &mut Body) -> Result<()> {
    let tools = body.fields.objects("tools")?.into_iter().map(read_tool).collect::<Result<_>>()?;
    let Some(mut choice) = body.fields.object("tool_choice")? else { return body.set_tools(tools, None) };
    let ours = match choice.require::<String>("type")?.as_str() {
        "auto" => "auto".into(),
        "none" => "none".into(),
        "any" => "required".into(),
        "tool" => function_choice(choice.require("name")?),
        kind => return Err(choice.unknown_type(kind, "auto, any, tool or none")),
    };
    if choice.flag("disable_parallel_tool_use")? {
        body.set("tool_choice.disable_parallel_tool_use", Key::ParallelToolCalls, false)?;
    }
    choice.finish()?;
    body.set_tools(tools, Some(ours))
}

fn read_tool(mut tool: Fields) -> Result<Value> {
    if let Some(kind) = tool.take::<String>("type")?.filter(|kind| kind != "custom") {
        return Err(tool.unknown_type(&kind, "a custom tool, with an input_schema"));
    }
    let mut ours = function_tool(&mut tool, "input_schema")?;
    // Chat templates have no other place for them.
    if let Some(mut examples) = tool.value("input_examples") {
        decode_text::round_big_integers(&mut examples);
        let description = &mut ours["function"]["description"];
        let text =
            format!("{}\nExamples of its input: {}", description.as_str().unwrap_or_default(), json_text(&examples));
        *description = text.trim_start().into();
    }
    tool.pass_over(&["eager_input_streaming"]);
    tool.finish().map(|()| ours)
}
