//! The keys that make the prompt.

use decode_core::TokenId;
use decode_text::{Chat, Message};
use serde_json::Value;

use super::at_most;
use crate::error::Blame;
use crate::request::{Keys, Role};
use crate::{Error, Key, Result};

/// A template may take time quadratic in the turns.
const MAX_MESSAGES: usize = 16_384;

pub(crate) enum PromptSource {
    Tokens(Vec<TokenId>),
    Chat {
        chat: Chat,
        /// The key that asked for the template.
        template_key: Key,
        truncation: Option<Truncation>,
    },
    /// The texts before and after a gap.
    Gap(String, String),
    Text {
        text: String,
        splits_special_tokens: bool,
        /// The same text as a user's turn, to be used if the model has a template.
        chat: Option<Chat>,
    },
}

/// Lets a chat lose its oldest turns, so that it fits with its answer.
#[derive(Clone, Copy)]
pub(crate) struct Truncation {
    pub(crate) max_new_tokens: Option<usize>,
}

impl PromptSource {
    /// The key that holds the prompt.
    pub(crate) fn key(&self) -> Key {
        match self {
            Self::Tokens(_) => Key::PromptIds,
            Self::Chat { template_key: Key::Messages, .. } => Key::Messages,
            Self::Chat { .. } | Self::Gap(..) | Self::Text { .. } => Key::Prompt,
        }
    }

    pub(super) fn new(keys: &mut Keys) -> Result<Self> {
        if let Some(ids) = keys.prompt_ids.take() {
            return Ok(Self::Tokens(ids.0));
        }
        let truncation = keys.has_effect(Key::Truncate).then_some(Truncation { max_new_tokens: keys.max_new_tokens });
        if let Some(messages) = keys.messages.take() {
            let chat = with_settings(chat_of(messages)?, keys)?;
            return Ok(Self::Chat { chat, template_key: Key::Messages, truncation });
        }

        let splits_special_tokens = keys.has_effect(Key::SplitSpecialTokens);
        let text = keys.prompt.take().ok_or(Error::NoPrompt)?;
        if let Some(suffix) = keys.suffix.take() {
            return Ok(Self::Gap(text, suffix));
        }
        if text.is_empty() {
            return Err(Error::bad_value(Key::Prompt, "the prompt is empty; give some text"));
        }
        if keys.chat == Some(false) {
            return Ok(Self::Text { text, splits_special_tokens, chat: None });
        }
        let template_key = keys.first_of(Role::Template);
        let chat = with_settings(Chat::new(&[Message::new("user", &text)]), keys)?;
        match template_key {
            Some(template_key) => Ok(Self::Chat { chat, template_key, truncation }),
            None => Ok(Self::Text { text, splits_special_tokens, chat: Some(chat) }),
        }
    }
}

fn chat_of(messages: Vec<Value>) -> Result<Chat> {
    if messages.is_empty() {
        return Err(Error::bad_value(Key::Messages, "the list is empty; give at least one"));
    }
    at_most(Key::Messages, messages.len(), MAX_MESSAGES, "messages")?;
    Chat::from_json(messages).blame(Key::Messages)
}

fn with_settings(mut chat: Chat, keys: &mut Keys) -> Result<Chat> {
    if let Some(text) = keys.system.take() {
        chat = chat.system(text);
    }
    if let Some(tools) = keys.tools.take().filter(|tools| !tools.is_empty()) {
        chat = chat.tools(tools.into_iter().map(Value::Object).collect());
    }
    if let Some(names) = keys.chat_template_kwargs.take() {
        chat = chat.template_kwargs(names).blame(Key::ChatTemplateKwargs)?;
    }
    Ok(chat
        .continue_final_message(keys.continue_final_message == Some(true))
        .split_special_tokens(keys.split_special_tokens.unwrap_or(true)))
}
