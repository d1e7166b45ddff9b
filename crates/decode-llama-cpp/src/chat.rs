use decode_core::Message;
use hf_chat_template::ChatTemplate;
use serde_json::json;

use crate::{Error, Result};

/// Runs the Jinja template itself, where llama.cpp's C interface would only guess which known one it resembles.
pub(crate) fn render(template: &str, bos: &str, eos: &str, messages: &[Message]) -> Result<String> {
    if messages.is_empty() {
        return Err(Error::ChatTemplate { cause: "the chat has no messages".into() });
    }
    let context = json!({
        "messages": messages.iter().map(|turn| json!({"role": turn.role(), "content": turn.content()})).collect::<Vec<_>>(),
        "add_generation_prompt": true,
        "bos_token": bos,
        "eos_token": eos,
        "tools": null,
        "documents": null,
    });
    let text = ChatTemplate::from_str(template).and_then(|template| template.render_context(&context));
    text.map_err(|error| Error::ChatTemplate { cause: error.to_string() })
}
