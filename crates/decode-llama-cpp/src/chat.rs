use hf_chat_template::ChatTemplate;
use serde_json::{Value, json};

use crate::{Error, Result};

/// One turn of a chat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(Value);

impl Message {
    /// A turn by `role`, which most templates expect to be `system`, `user` or `assistant`.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self(json!({"role": role.into(), "content": content.into()}))
    }
}

/// Runs the Jinja template itself, where llama.cpp's C interface would only guess which known one it resembles.
pub(crate) fn render(template: &str, bos: &str, eos: &str, messages: &[Message]) -> Result<String> {
    if messages.is_empty() {
        return Err(Error::ChatTemplate { cause: "the chat has no messages".into() });
    }
    let context = json!({
        "messages": messages.iter().map(|message| &message.0).collect::<Vec<_>>(),
        "add_generation_prompt": true,
        "bos_token": bos,
        "eos_token": eos,
        "tools": null,
        "documents": null,
    });
    let text = ChatTemplate::from_str(template).and_then(|template| template.render_context(&context));
    text.map_err(|error| Error::ChatTemplate { cause: error.to_string() })
}
