use std::path::Path;

use decode_core::Message;
use hf_chat_template::ChatTemplate;
use serde_json::{Map, Value, json};

use crate::json::{Object, read_text};
use crate::source::files;
use crate::{Error, Result};

/// A chat template, and the special tokens that it can name.
pub(super) struct Chat {
    /// What is wrong with a template is kept for the caller who needs it.
    template: Option<Result<ChatTemplate, String>>,
    named_tokens: Map<String, Value>,
}

impl Chat {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let config = Object::read_optional(&folder.join(files::TOKENIZER_CONFIG))?;
        let older = Object::read_optional(&folder.join(files::SPECIAL_TOKENS))?;
        let mut named_tokens = Map::new();
        for name in ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"] {
            if let Some(token) = config.value(name).or(older.value(name)) {
                named_tokens.insert(name.into(), token.get("content").unwrap_or(token).clone());
            }
        }
        let template = source(folder, &config).transpose().map(|source| {
            ChatTemplate::from_str(&source.map_err(|error| error.to_string())?).map_err(|error| error.to_string())
        });
        Ok(Self { template, named_tokens })
    }

    pub(super) fn has_template(&self) -> bool {
        self.template.is_some()
    }

    pub(super) fn named_token(&self, name: &str) -> Option<&str> {
        self.named_tokens.get(name)?.as_str()
    }

    pub(super) fn render(&self, messages: &[Message]) -> Result<String> {
        let failed = |cause: String| Error::ChatTemplate { cause };
        let template =
            self.template.as_ref().ok_or(Error::NoChatTemplate)?.as_ref().map_err(|why| failed(why.clone()))?;
        if messages.is_empty() {
            return Err(failed("the chat has no messages".into()));
        }
        let mut context = Value::Object(self.named_tokens.clone());
        context["messages"] =
            messages.iter().map(|turn| json!({"role": turn.role(), "content": turn.content()})).collect();
        context["add_generation_prompt"] = true.into();
        // Templates test these with `is none`, which an undefined name is not.
        (context["tools"], context["documents"]) = (Value::Null, Value::Null);
        template.render_context(&context).map_err(|error| failed(error.to_string()))
    }
}

/// The template's text. A file of its own wins over the tokenizer's config.
fn source(folder: &Path, config: &Object) -> Result<Option<String>> {
    const KEY: &str = "chat_template";
    let jinja = folder.join(files::TEMPLATE_JINJA);
    if jinja.symlink_metadata().is_ok() {
        // Jinja reads every kind of line ending as a line feed.
        return Ok(Some(read_text(&jinja)?.replace("\r\n", "\n")));
    }
    let separate = Object::read_optional(&folder.join(files::TEMPLATE_JSON))?;
    let holder = if separate.value(KEY).is_some() { &separate } else { config };
    let Some(Value::Array(named)) = holder.value(KEY) else { return holder.get(KEY) };
    let default = named.iter().find(|entry| entry["name"] == "default").and_then(|entry| entry["template"].as_str());
    default.map(|text| Some(text.to_owned())).ok_or_else(|| holder.malformed("no chat template is named `default`"))
}
