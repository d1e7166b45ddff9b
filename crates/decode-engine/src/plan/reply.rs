//! The keys that say what a chat's reply may hold.

use decode_text::format::ToolChoice;
use serde_json::Value;

use crate::Key;
use crate::request::Keys;

pub(crate) struct ReplyPlan {
    pub(crate) tools: Vec<Value>,
    pub(crate) choice: Option<ToolChoice>,
    pub(crate) has_parallel_calls: bool,
    pub(crate) max_reasoning_tokens: Option<usize>,
    /// With `continue_final_message`, the start of the reply.
    pub(crate) continued: Option<String>,
}

impl ReplyPlan {
    /// Leaves the keys in place for the prompt.
    pub(super) fn new(keys: &Keys) -> Self {
        let mut tools: Vec<_> = keys.tools.iter().flatten().cloned().map(Value::Object).collect();
        tools.iter_mut().for_each(decode_text::round_big_integers);
        let last_message = keys.messages.iter().flatten().last().filter(|_| keys.has_effect(Key::ContinueFinalMessage));
        Self {
            tools,
            choice: keys.tool_choice.clone().map(|choice| choice.0),
            has_parallel_calls: keys.parallel_tool_calls != Some(false),
            max_reasoning_tokens: keys.max_reasoning_tokens,
            continued: last_message.map(|message| text_of(&message["content"])),
        }
    }

    pub(crate) fn may_call(&self) -> bool {
        !self.tools.is_empty() && self.choice != Some(ToolChoice::None)
    }
}

/// A message's content, which is a text or a list of parts.
fn text_of(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten().map(|part| &part["text"]);
    parts.chain([content]).filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
}
