//! Turns a prompt's text into tokens, and refuses one that is too long before that has cost much.

use std::sync::Arc;

use decode_checkpoint::{Chat, Encoder};
use decode_core::{Limits, TokenId};

use crate::error::Blame;
use crate::plan::PromptSource;
use crate::{Error, Result};

/// A tokenizer takes over a hundred bytes of memory for each byte of text, so a long text is first counted in pieces.
const PIECE_BYTES: usize = 32 << 10;
/// The most tokens that cutting a text is taken to add, with those that the tokenizer puts around a piece.
const TOKENS_PER_CUT: usize = 32;

pub(crate) struct Prompts {
    pub(super) tokenizer: Arc<dyn Encoder>,
    limits: Limits,
    longest_token: usize,
}

impl Prompts {
    pub(super) fn new(tokenizer: Arc<dyn Encoder>, limits: Limits) -> Self {
        let lengths = (0..tokenizer.vocab_size() as TokenId).map(|token| tokenizer.bytes(token).len());
        Self { longest_token: lengths.max().unwrap_or(0).max(1), tokenizer, limits }
    }

    pub(super) fn encode(&self, source: &PromptSource) -> Result<Vec<TokenId>> {
        let (key, tokens) = match source {
            PromptSource::Tokens(tokens) => ("prompt_ids", tokens.clone()),
            PromptSource::Chat(chat, key) => (*key, self.encode_chat(chat, key)?),
            PromptSource::Text { chat: Some(chat), .. } if self.tokenizer.has_chat_template() => {
                ("prompt", self.encode_chat(chat, "prompt")?)
            }
            PromptSource::Text { text, splits_special_tokens, .. } => {
                self.check_length("prompt", text)?;
                let tokens = if *splits_special_tokens {
                    self.tokenizer.encode_literal(text)
                } else {
                    self.tokenizer.encode(text)
                };
                ("prompt", tokens.blame("prompt")?)
            }
        };
        let key = if ["prompt_ids", "messages"].contains(&key) { key } else { "prompt" };
        if tokens.is_empty() {
            return Err(Error::bad_value(key, decode_core::Error::EmptyPrompt));
        }
        if tokens.len() > self.room() {
            return Err(Error::bad_value(key, self.too_long(format!("{} tokens", tokens.len()))));
        }
        self.limits.check_tokens(&tokens).blame(key)?;
        Ok(tokens)
    }

    pub(crate) fn render(&self, source: &PromptSource) -> Result<String> {
        match source {
            PromptSource::Tokens(tokens) => Ok(self.tokenizer.decode(tokens, false)),
            PromptSource::Chat(chat, key) => self.tokenizer.render_chat(chat).blame(key),
            PromptSource::Text { chat: Some(chat), .. } if self.tokenizer.has_chat_template() => {
                self.tokenizer.render_chat(chat).blame("prompt")
            }
            PromptSource::Text { text, .. } => Ok(text.clone()),
        }
    }

    fn encode_chat(&self, chat: &Chat, key: &str) -> Result<Vec<TokenId>> {
        // Searching the text for the names of special tokens can wait until it is known to fit.
        let text = self.tokenizer.render_chat(&chat.clone().split_special_tokens(false)).blame(key)?;
        self.check_length(if key == "messages" { key } else { "prompt" }, &text)?;
        self.tokenizer.chat_tokens(chat).blame(key)
    }

    /// Refuses a text that cannot fit in the context, in a time that depends on the context and not on the text.
    pub(super) fn check_length(&self, key: &str, text: &str) -> Result<()> {
        self.check_bytes(text.len()).blame(key)?;
        if text.len() <= self.room().max(PIECE_BYTES) {
            return Ok(());
        }
        let (mut rest, mut tokens) = (text, 0);
        while !rest.is_empty() {
            let cut = (0..=PIECE_BYTES.min(rest.len())).rfind(|&cut| rest.is_char_boundary(cut)).unwrap_or(rest.len());
            let (piece, later) = rest.split_at(cut);
            tokens += self.tokenizer.encode(piece).blame(key)?.len().saturating_sub(TOKENS_PER_CUT);
            if tokens > self.room() {
                return Err(Error::bad_value(key, self.too_long(format!("{} bytes", text.len()))));
            }
            rest = later;
        }
        Ok(())
    }

    /// Refuses a length that no split could fit in the context.
    pub(super) fn check_bytes(&self, bytes: usize) -> Result<(), String> {
        if bytes / self.longest_token > self.room() { Err(self.too_long(format!("{bytes} bytes"))) } else { Ok(()) }
    }

    fn room(&self) -> usize {
        self.limits.context.min(self.limits.capacity)
    }

    fn too_long(&self, size: String) -> String {
        let Limits { context, capacity, .. } = self.limits;
        if capacity < context {
            format!("{size} do not fit the cache's context of {capacity} tokens; shorten the text, or raise --context")
        } else {
            format!("{size} do not fit the model's context of {context} tokens; shorten the text")
        }
    }
}
