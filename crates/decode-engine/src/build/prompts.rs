//! Turns a prompt's text into tokens, and refuses one that is too long before that has cost much.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use decode_checkpoint::{Chat, Encoder};
use decode_core::{Limits, TokenId};

use crate::error::Blame;
use crate::plan::PromptSource;
use crate::{Error, Key, Result};

/// A tokenizer takes over a hundred bytes of memory for each byte of text, so a long text is first counted in pieces.
const PIECE_BYTES: usize = 32 << 10;
/// The most tokens that cutting a text is taken to add, with those that the tokenizer puts around a piece.
const TOKENS_PER_CUT: usize = 32;

pub(crate) struct Prompts {
    pub(super) tokenizer: Arc<dyn Encoder>,
    limits: Limits,
    longest_token: usize,
    /// Whether a request's tools have been seen to change what the template renders.
    template_reads_tools: AtomicBool,
}

impl Prompts {
    pub(super) fn new(tokenizer: Arc<dyn Encoder>, limits: Limits) -> Self {
        let lengths = (0..tokenizer.vocab_size() as TokenId).map(|token| tokenizer.bytes(token).len());
        let longest_token = lengths.max().unwrap_or(0).max(1);
        Self { tokenizer, limits, longest_token, template_reads_tools: AtomicBool::new(false) }
    }

    pub(super) fn encode(&self, source: &PromptSource) -> Result<Vec<TokenId>> {
        let key = source.key();
        let tokens = match source {
            PromptSource::Tokens(tokens) => tokens.clone(),
            PromptSource::Chat { chat, template_key, .. } => self.encode_chat(source, chat, *template_key)?,
            PromptSource::Text { chat: Some(chat), .. } if self.tokenizer.has_chat_template() => {
                self.encode_chat(source, chat, key)?
            }
            PromptSource::Text { text, splits_special_tokens, .. } => {
                self.check_length(key, text)?;
                let tokens = if *splits_special_tokens {
                    self.tokenizer.encode_literal(text)
                } else {
                    self.tokenizer.encode(text)
                };
                tokens.blame(key)?
            }
        };
        if tokens.is_empty() {
            return Err(Error::bad_value(key, decode_core::Error::EmptyPrompt));
        }
        if tokens.len() > self.room() {
            return Err(self.too_long(key, tokens.len(), true));
        }
        self.limits.check_tokens(&tokens).blame(key)?;
        Ok(tokens)
    }

    pub(crate) fn tokenize(&self, text: &str, add_special_tokens: bool) -> Result<Vec<TokenId>> {
        self.check_length(Key::Prompt, text)?;
        let tokens = if add_special_tokens { self.tokenizer.encode(text) } else { self.tokenizer.encode_bare(text) };
        tokens.blame("text")
    }

    pub(super) fn render(&self, source: &PromptSource) -> Result<String> {
        match source {
            PromptSource::Tokens(tokens) => Ok(self.tokenizer.decode(tokens, false)),
            PromptSource::Chat { chat, template_key, .. } => self.render_chat(source, chat, *template_key),
            PromptSource::Text { chat: Some(chat), .. } if self.tokenizer.has_chat_template() => {
                self.render_chat(source, chat, source.key())
            }
            PromptSource::Text { text, .. } => Ok(text.clone()),
        }
    }

    /// `chat` is that of `source`, and a failure of the template is blamed on `template_key`.
    fn encode_chat(&self, source: &PromptSource, chat: &Chat, template_key: Key) -> Result<Vec<TokenId>> {
        // Searching the text for the names of special tokens can wait until it is known to fit.
        let text = self.render_chat(source, &chat.clone().split_special_tokens(false), template_key)?;
        self.check_length(source.key(), &text)?;
        self.tokenizer.rendered_chat_tokens(chat, &text).blame(template_key)
    }

    fn render_chat(&self, source: &PromptSource, chat: &Chat, template_key: Key) -> Result<String> {
        let text = self.tokenizer.render_chat(chat).blame(template_key)?;
        if matches!(source, PromptSource::Chat { has_tools: true, .. }) {
            self.check_tools_are_read(chat, &text)?;
        }
        Ok(text)
    }

    /// Refuses tools that make no difference to `text`, which `chat` has rendered as.
    fn check_tools_are_read(&self, chat: &Chat, text: &str) -> Result<()> {
        if self.template_reads_tools.load(Ordering::Relaxed) {
            return Ok(());
        }
        let without_tools = self.tokenizer.render_chat(&chat.clone().tools(Vec::new()));
        if without_tools.is_ok_and(|without_tools| without_tools == text) {
            let problem = "would not reach the model, as its chat template leaves them out; describe them in a message, \
                or use a model that was trained with tools";
            return Err(Error::conflict(Key::Tools, problem));
        }
        self.template_reads_tools.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Refuses a text that cannot fit in the context, in a time that depends on the context and not on the text.
    pub(super) fn check_length(&self, key: Key, text: &str) -> Result<()> {
        if text.len() <= self.room().max(PIECE_BYTES) {
            return Ok(());
        }
        self.check_bytes(key, text.len())?;
        let (mut rest, mut tokens) = (text, 0);
        while !rest.is_empty() {
            // A piece ends between two characters.
            let cut = (0..=PIECE_BYTES.min(rest.len())).rfind(|&cut| rest.is_char_boundary(cut)).unwrap_or(rest.len());
            let (piece, later) = rest.split_at(cut);
            tokens += self.tokenizer.encode(piece).blame(key)?.len().saturating_sub(TOKENS_PER_CUT);
            if tokens > self.room() {
                return Err(self.too_long(key, tokens, false));
            }
            rest = later;
        }
        Ok(())
    }

    /// Refuses a length that no split could fit in the context.
    pub(super) fn check_bytes(&self, key: Key, bytes: usize) -> Result<()> {
        let fewest = bytes / self.longest_token;
        if fewest > self.room() { Err(self.too_long(key, fewest, false)) } else { Ok(()) }
    }

    pub(crate) fn room(&self) -> usize {
        self.limits.context.min(self.limits.capacity)
    }

    fn too_long(&self, key: Key, tokens: usize, is_exact: bool) -> Error {
        let is_cache = self.limits.capacity < self.limits.context;
        Error::PromptTooLong { key, tokens, context: self.room(), is_exact, is_cache }
    }
}
