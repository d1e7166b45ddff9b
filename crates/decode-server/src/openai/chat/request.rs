//! The fields of Chat Completions that are not our keys already.

use decode_engine::Key;
use serde_json::{Map, Value};

use crate::fault::Result;
use crate::openai::settings;
use crate::request::{Body, CACHE_MARKS, without_billing_header};

pub(super) fn translate(body: &mut Body) -> Result<()> {
    let fields = &mut body.fields;
    fields.refuse(&["functions", "function_call"], "this older form is not supported; use tools and tool_choice")?;
    fields.refuse(&["audio", "moderation", "web_search_options"], "this server only runs a model of text")?;
    fields.allow_only("modalities", ["text"].as_slice())?;
    fields.allow_only("verbosity", "medium")?;

    let mut messages: Vec<Value> = fields.require("messages")?;
    messages.iter_mut().filter_map(Value::as_object_mut).for_each(drop_labels);
    if let Some(first) = messages.first_mut().filter(|first| first["role"] == "system" || first["role"] == "developer")
    {
        drop_billing_header(first);
    }
    body.set("messages", Key::Messages, messages)?;

    if let Some(effort) = body.fields.take::<String>("reasoning_effort")? {
        body.set_effort("reasoning_effort", &effort)?;
    }
    settings::read_reasoning(body)?;
    if let Some(format) = body.fields.object("response_format")? {
        settings::read_format(body, "response_format", format)?;
    }
    settings::read_tools(body, |tool| Ok(tool.into_value()))?;
    read_prediction(body)
}

/// Drops what clients add to a message for a provider or for themselves. The engine checks the rest.
fn drop_labels(message: &mut Map<String, Value>) {
    let is_label = |name: &str| CACHE_MARKS.contains(&name) || ["id", "provider_specific_fields"].contains(&name);
    message.retain(|name, _| !is_label(name));
    let parts = message.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
    parts.filter_map(Value::as_object_mut).for_each(|part| part.retain(|name, _| !is_label(name)));
}

/// Proxies that turn Anthropic's API into this one pass the header on.
fn drop_billing_header(system: &mut Value) {
    let drop_from = |text: &mut Value| {
        if let Value::String(text) = text {
            *text = without_billing_header(text).into();
        }
    };
    match &mut system["content"] {
        Value::Array(parts) => {
            parts.iter_mut().take(1).filter_map(|part| part.get_mut("text")).for_each(drop_from);
            if parts.first().is_some_and(|part| part["text"] == "") {
                parts.remove(0);
            }
        }
        text => drop_from(text),
    }
}

/// Our key is the text itself, and OpenAI's field is an object around it.
fn read_prediction(body: &mut Body) -> Result<()> {
    if body.fields.get("prediction").is_some_and(Value::is_object)
        && let Some(mut prediction) = body.fields.object("prediction")?
    {
        prediction.allow_only("type", "content")?;
        let text = prediction.text("content", |mut part| part.require("text"))?;
        prediction.finish()?;
        body.set("prediction", Key::Prediction, text)?;
    }
    Ok(())
}
