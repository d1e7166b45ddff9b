//! Settings that several APIs have, each under its own name.

use decode_engine::Key;
use serde_json::{Value, json};

use super::{Body, Fields};
use crate::fault::{Fault, Result};

/// Few templates read an effort, so the lower ones also bound the reasoning.
const EFFORTS: [(&str, Option<usize>); 7] = [
    ("none", Some(0)),
    ("minimal", Some(512)),
    ("low", Some(2048)),
    ("medium", Some(8192)),
    ("high", None),
    ("xhigh", None),
    ("max", None),
];

impl Body {
    /// llama.cpp's clients write -1 for no limit.
    pub(crate) fn read_token_limit(&mut self, field: &'static str) -> Result<()> {
        match self.fields.value(field) {
            Some(limit) if limit != -1 => self.set(field, Key::MaxNewTokens, limit),
            _ => Ok(()),
        }
    }

    pub(crate) fn set_effort(&mut self, field: &'static str, effort: &str) -> Result<()> {
        let Some(&(_, tokens)) = EFFORTS.iter().find(|(name, _)| *name == effort) else {
            return Err(Fault::invalid(field, format!("must be one of {}", EFFORTS.map(|(name, _)| name).join(", "))));
        };
        self.tell_template("reasoning_effort", effort);
        self.set_reasoning(tokens);
        Ok(())
    }

    /// Turns reasoning on, or off for a limit of 0. What an earlier field has set stays.
    pub(crate) fn set_reasoning(&mut self, limit: Option<usize>) {
        self.tell_template("enable_thinking", limit != Some(0));
        if let Some(limit) = limit {
            self.suggest(Key::MaxReasoningTokens, limit);
        }
    }

    fn tell_template(&mut self, name: &str, value: impl Into<Value>) {
        self.suggest(Key::ChatTemplateKwargs, json!({}));
        if let Some(Value::Object(names)) = self.fields.entries.get_mut(Key::ChatTemplateKwargs.name()) {
            names.entry(name).or_insert_with(|| value.into());
        }
    }

    /// Constrains the answer's text. Call it before [`set_tools`](Self::set_tools).
    pub(crate) fn set_schema(&mut self, field: &'static str, schema: Value, is_strict: bool) -> Result<()> {
        if !is_strict {
            self.suggest(Key::LenientSchema, true);
        }
        self.set(field, Key::JsonSchema, schema)
    }

    /// Takes tools and a choice among them, both as Chat Completions writes them.
    pub(crate) fn set_tools(&mut self, tools: Vec<Value>, choice: Option<Value>) -> Result<()> {
        if tools.is_empty() {
            self.fields.pass_over(&[Key::ParallelToolCalls.name()]);
            let asks_for_call = choice.filter(|choice| choice != "auto" && choice != "none");
            return asks_for_call.map_or(Ok(()), |_| Err(Fault::invalid("tool_choice", "there are no tools to call")));
        }
        // Agents send a schema for their last answer beside their tools, and count on the APIs' default.
        if let Some(choice) = choice.or_else(|| self.has(Key::JsonSchema).then(|| "auto".into())) {
            self.set("tool_choice", Key::ToolChoice, choice)?;
        }
        self.set("tools", Key::Tools, tools)
    }

    /// For a protocol that has no place for them.
    pub(crate) fn refuse_logprobs(&mut self) -> Result<()> {
        self.fields.allow_only(Key::TopLogprobs.name(), 0)
    }
}

/// The tool whose name, description and strictness are in `tool`, and whose schema is its field `schema`.
pub(crate) fn function_tool(tool: &mut Fields, schema: &str) -> Result<Value> {
    let mut function = json!({"name": tool.require::<String>("name")?});
    if let Some(description) = tool.take::<String>("description")? {
        function["description"] = description.into();
    }
    if let Some(parameters) = tool.value(schema) {
        function["parameters"] = parameters;
    }
    if tool.flag("strict")? {
        function["strict"] = true.into();
    }
    // The model is shown every tool, and makes every call itself.
    tool.pass_over(&["defer_loading", "allowed_callers"]);
    Ok(json!({"type": "function", "function": function}))
}

pub(crate) fn function_choice(name: String) -> Value {
    json!({"type": "function", "function": {"name": name}})
}
