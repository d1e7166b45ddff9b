//! Settings that Chat Completions and Responses share. The first nests their details one level deeper.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::fault::{Fault, Result};
use crate::request::{Body, Fields, function_choice};

/// The details of a setting whose `type` is `kind`, at either depth.
fn details(mut setting: Fields, kind: &str) -> Result<Fields> {
    match setting.object(kind)? {
        Some(nested) => setting.finish().map(|()| nested),
        None => Ok(setting),
    }
}

pub(super) fn read_format(body: &mut Body, field: &'static str, mut format: Fields) -> Result<()> {
    let kind: String = format.require("type")?;
    match kind.as_str() {
        "text" => format.finish(),
        // llama.cpp's clients may put a schema in a `json_object` too.
        "json_object" | "json_schema" => {
            let mut format = details(format, &kind)?;
            let is_strict = format.flag("strict")?;
            let schema = format.value("schema");
            format.pass_over(&["name", "description"]);
            format.finish()?;
            let is_strict = is_strict || schema.is_none();
            body.set_schema(field, schema.unwrap_or_else(|| json!({"type": "object"})), is_strict)
        }
        _ => Err(format.unknown_type(&kind, "text, json_object or json_schema")),
    }
}

/// Reads `reasoning`, which some clients send to Chat Completions too.
pub(super) fn read_reasoning(body: &mut Body) -> Result<()> {
    let Some(mut reasoning) = body.fields.object("reasoning")? else { return Ok(()) };
    if let Some(effort) = reasoning.take::<String>("effort")? {
        body.set_effort("reasoning.effort", &effort)?;
    }
    // The reasoning is given whole, in the place of a summary.
    reasoning.pass_over(&["summary", "generate_summary"]);
    reasoning.allow_only("context", "auto")?;
    reasoning.allow_only("mode", "standard")?;
    reasoning.finish()
}

/// Reads `tools`, each of which `read_function` gives the form of Chat Completions, and `tool_choice`.
pub(super) fn read_tools(body: &mut Body, read_function: impl Fn(Fields) -> Result<Value>) -> Result<()> {
    let mut tools = Vec::new();
    for tool in body.fields.objects("tools")? {
        match tool.get("type").and_then(Value::as_str) {
            None | Some("function") => tools.push(read_function(tool)?),
            Some(kind) => return Err(tool.unknown_type(kind, "function tools, which the client runs")),
        }
    }
    let choice = match body.fields.string("tool_choice")? {
        Some(word) => Some(word.into()),
        None => body.fields.object("tool_choice")?.map(|choice| read_choice(choice, &mut tools)).transpose()?,
    };
    body.set_tools(tools, choice)
}

/// Drops the tools that the choice does not allow.
fn read_choice(mut choice: Fields, tools: &mut Vec<Value>) -> Result<Value> {
    if choice.get("type").is_none_or(|kind| kind != "allowed_tools") {
        return function_name(choice).map(function_choice);
    }
    choice.pass_over(&["type"]);
    let mut choice = details(choice, "allowed_tools")?;
    let names = choice.objects("tools")?.into_iter().map(function_name).collect::<Result<Vec<_>>>()?;
    let names: HashSet<_> = names.iter().map(String::as_str).collect();
    tools.retain(|tool| tool["function"]["name"].as_str().is_some_and(|name| names.contains(name)));
    if tools.len() < names.len() {
        return Err(Fault::invalid(choice.place_of("tools"), "names a function that is not among the tools"));
    }
    let mode: String = choice.require("mode")?;
    choice.finish().map(|()| mode.into())
}

fn function_name(mut choice: Fields) -> Result<String> {
    match choice.require::<String>("type")?.as_str() {
        "function" => details(choice, "function")?.require("name"),
        kind => Err(choice.unknown_type(kind, "function or allowed_tools")),
    }
}
