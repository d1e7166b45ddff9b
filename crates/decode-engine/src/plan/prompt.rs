//! The keys that make the prompt.

use decode_checkpoint::{Chat, Message};
use decode_core::TokenId;
use serde_json::Value;

use super::{at_most, at_most_one, refuse};
use crate::error::Blame;
use crate::request::keys::Keys;
use crate::{Error, Result};

/// A template may take time quadratic in the turns.
const MAX_MESSAGES: usize = 16_384;

pub(crate) enum PromptSource {
    Tokens(Vec<TokenId>),
    Chat {
        chat: Chat,
        /// The key that asked for the template.
        template_key: &'static str,
        has_tools: bool,
    },
    Text {
        text: String,
        splits_special_tokens: bool,
        /// The same text as a user's turn, to be used if the model has a template.
        chat: Option<Chat>,
    },
}

impl PromptSource {
    /// The key that holds the prompt.
    pub(crate) fn key(&self) -> &'static str {
        match self {
            Self::Tokens(_) => "prompt_ids",
            Self::Chat { template_key: "messages", .. } => "messages",
            Self::Chat { .. } | Self::Text { .. } => "prompt",
        }
    }

    pub(super) fn new(keys: &mut Keys) -> Result<Self> {
        at_most_one(&[
            ("prompt", keys.prompt.is_some()),
            ("prompt_ids", keys.prompt_ids.is_some()),
            ("messages", keys.messages.is_some()),
        ])?;
        let splits_special_tokens = keys.split_special_tokens == Some(true);
        let has_tools = keys.tools.as_ref().is_some_and(|tools| !tools.is_empty());
        let template_settings = [
            ("chat", keys.chat == Some(true)),
            ("system", keys.system.is_some()),
            ("tools", has_tools),
            ("chat_template_kwargs", keys.chat_template_kwargs.as_ref().is_some_and(|names| !names.is_empty())),
            ("continue_final_message", keys.continue_final_message == Some(true)),
        ];

        if let Some(ids) = keys.prompt_ids.take() {
            let why = "cannot apply to prompt_ids; give a text prompt";
            refuse(&template_settings, why)?;
            refuse(&[("split_special_tokens", splits_special_tokens)], why)?;
            return Ok(Self::Tokens(ids.0));
        }
        if let Some(messages) = keys.messages.take() {
            let chat = with_settings(chat_of(messages, keys)?, keys)?;
            return Ok(Self::Chat { chat, template_key: "messages", has_tools });
        }

        let text = keys.prompt.take().ok_or(Error::NoPrompt)?;
        if text.is_empty() {
            return Err(Error::bad_value("prompt", "the prompt is empty; give some text"));
        }
        if keys.chat == Some(false) {
            refuse(&template_settings, "needs the chat template, and chat is false; leave out one of the two")?;
            return Ok(Self::Text { text, splits_special_tokens, chat: None });
        }
        let chat = with_settings(Chat::new(&[Message::new("user", &text)]), keys)?;
        match template_settings.iter().find(|&&(_, is_set)| is_set) {
            Some(&(template_key, _)) => Ok(Self::Chat { chat, template_key, has_tools }),
            None => Ok(Self::Text { text, splits_special_tokens, chat: Some(chat) }),
        }
    }
}

fn chat_of(messages: Vec<Value>, keys: &Keys) -> Result<Chat> {
    let Some(first) = messages.first() else {
        return Err(Error::bad_value("messages", "the list is empty; give at least one"));
    };
    at_most("messages", messages.len(), MAX_MESSAGES, "messages")?;
    refuse(&[("messages", keys.chat == Some(false))], "need the chat template; leave out chat")?;
    let has_two_systems = keys.system.is_some() && first["role"] == "system";
    refuse(&[("system", has_two_systems)], "is set, and messages begins with a system turn too; give only one")?;
    Chat::from_json(messages).blame("messages")
}

fn with_settings(mut chat: Chat, keys: &mut Keys) -> Result<Chat> {
    if let Some(text) = keys.system.take() {
        chat = chat.system(text);
    }
    if let Some(tools) = keys.tools.take().filter(|tools| !tools.is_empty()) {
        chat = chat.tools(tools.into_iter().map(Value::Object).collect());
    }
    if let Some(names) = keys.chat_template_kwargs.take() {
        chat = chat.template_kwargs(names).blame("chat_template_kwargs")?;
    }
    Ok(chat
        .continue_final_message(keys.continue_final_message == Some(true))
        .split_special_tokens(keys.split_special_tokens == Some(true)))
}
