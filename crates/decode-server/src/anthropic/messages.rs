//! From Anthropic's messages of blocks to a chat.

use serde_json::Value;

use crate::fault::{Fault, Result};
use crate::request::{Fields, Turns};

pub(super) fn read(fields: &mut Fields) -> Result<Vec<Value>> {
    let mut turns = Turns::default();
    match fields.string("system")? {
        Some(text) => turns.text("system", &text),
        None => {
            for block in fields.objects("system")? {
                turns.text("system", &text_of(block)?);
            }
        }
    }
    for mut message in fields.objects("messages")? {
        let role: String = message.require("role")?;
        if !["user", "assistant", "system"].contains(&role.as_str()) {
            return Err(Fault::invalid(message.place_of("role"), "must be user, assistant or system"));
        }
        if !message.has("content") {
            return Err(message.missing("content"));
        }
        match message.string("content")? {
            Some(text) => turns.text(&role, &text),
            None => message.objects("content")?.into_iter().try_for_each(|block| add(block, &role, &mut turns))?,
        }
    }
    Ok(turns.into_messages())
}

/// Clients send our own blocks back with whatever their SDK has added, so only what the model reads is looked at.
fn add(mut block: Fields, role: &str, turns: &mut Turns) -> Result<()> {
    match (block.get("type").and_then(Value::as_str), role) {
        (Some("thinking"), "assistant") => turns.reasoning(&block.require::<String>("thinking")?),
        // Only its maker can read it.
        (Some("redacted_thinking"), "assistant") => {}
        (Some("tool_use"), "assistant") => {
            let input = block.require::<serde_json::Map<_, _>>("input")?;
            turns.call(block.require("id")?, block.require("name")?, input.into());
        }
        (Some("tool_result"), "user") => {
            let has_failed = block.flag("is_error")? || block.get("status").is_some_and(|status| status == "failed");
            // Chat templates have no other place to say so.
            let text = [if has_failed { "Error: " } else { "" }, &block.text("content", text_of)?].concat();
            turns.result(block.require("tool_use_id")?, text);
        }
        _ => turns.text(role, &text_of(block)?),
    }
    Ok(())
}

fn text_of(mut block: Fields) -> Result<String> {
    match block.require::<String>("type")?.as_str() {
        "text" => block.require("text"),
        "document" => document(block),
        kind => Err(block.unknown_type(kind, "text, a user's tool_result, or an assistant's thinking or tool_use")),
    }
}

fn document(mut block: Fields) -> Result<String> {
    if let Some(mut citations) = block.object("citations")? {
        citations.allow_only("enabled", false)?;
    }
    let mut source = block.object("source")?.ok_or_else(|| block.missing("source"))?;
    let text = match source.require::<String>("type")?.as_str() {
        "text" => source.require("data")?,
        "content" => source.required_text("content", text_of)?,
        kind => return Err(source.unknown_type(kind, "text, as this server reads no file and fetches no URL")),
    };
    let lines = [block.take("title")?, block.take("context")?, Some(text)];
    Ok(lines.into_iter().flatten().collect::<Vec<String>>().join("\n"))
}
