//! Turns a prompt's text into tokens, and refuses one that is too long before that has cost much.

use std::borrow::Cow;
use std::sync::Arc;

use decode_core::{Limits, TokenId};
use decode_text::{Chat, Encoder, FillTokens, RenderedChat};

use crate::error::Blame;
use crate::plan::{PromptSource, Truncation};
use crate::{Error, Key, Result};

/// About how much memory a tokenizer takes for each byte of text.
const MEMORY_PER_BYTE: usize = 100;
/// So a long text is first counted in pieces.
const PIECE_BYTES: usize = 32 << 10;
/// Callers count a text in order to shorten it, so up to this length it need not fit the context.
const ALWAYS_TOKENIZED_BYTES: usize = 1 << 20;
/// The most tokens that cutting a text is taken to add.
const TOKENS_PER_CUT: usize = 32;

pub(crate) struct Prompts {
    pub(super) tokenizer: Arc<dyn Encoder>,
    limits: Limits,
    longest_token: usize,
    fill_tokens: Option<FillTokens>,
    /// Whether the model could have been loaded with a longer context, as one with LongRoPE can.
    pub(crate) has_longer_context: bool,
    /// The most that splitting one text may take.
    pub(crate) memory_limit: usize,
}

#[derive(Default)]
pub(super) struct Encoded {
    pub(super) tokens: Vec<TokenId>,
    /// The counts of tokens after which later requests are likely to part from this one.
    pub(super) branches: Vec<usize>,
    /// The tokens that end an answer to it, beside the model's own.
    pub(super) ends: Vec<TokenId>,
    pub(super) dropped_messages: usize,
}

impl From<Vec<TokenId>> for Encoded {
    fn from(tokens: Vec<TokenId>) -> Self {
        Self { tokens, ..Self::default() }
    }
}

impl Prompts {
    pub(super) fn new(tokenizer: Arc<dyn Encoder>, limits: Limits, memory_limit: usize) -> Self {
        let lengths = (0..tokenizer.vocab_size() as TokenId).map(|token| tokenizer.bytes(token).len());
        let longest_token = lengths.max().unwrap_or(0).max(1);
        Self {
            fill_tokens: tokenizer.fill_tokens(),
            tokenizer,
            limits,
            longest_token,
            has_longer_context: false,
            memory_limit,
        }
    }

    pub(super) fn encode(&self, source: &PromptSource) -> Result<Encoded> {
        let key = source.key();
        let encoded = match source {
            PromptSource::Tokens(tokens) => tokens.clone().into(),
            PromptSource::Chat { chat, template_key, truncation } => {
                let kept = self.truncated(key, chat, *template_key, *truncation)?;
                let dropped_messages = chat.messages().len() - kept.messages().len();
                Encoded { dropped_messages, ..self.encode_chat(key, &kept, *template_key)? }
            }
            PromptSource::Gap(before, after) => self.encode_gap(before, after)?,
            PromptSource::Text { chat: Some(chat), .. } if self.tokenizer.has_chat_template() => {
                self.encode_chat(key, chat, key)?
            }
            PromptSource::Text { text, splits_special_tokens, .. } => {
                self.check_length(key, text)?;
                let tokens = if *splits_special_tokens {
                    self.tokenizer.encode_literal(text)
                } else {
                    self.tokenizer.encode(text)
                };
                tokens.blame(key)?.into()
            }
        };
        let tokens = &encoded.tokens;
        if tokens.is_empty() {
            return Err(Error::bad_value(key, decode_core::Error::EmptyPrompt));
        }
        if tokens.len() > self.room() {
            return Err(self.too_long(key, tokens.len(), true));
        }
        self.limits.check_tokens(tokens).blame(key)?;
        Ok(encoded)
    }

    pub(crate) fn tokenize(&self, text: &str, add_special_tokens: bool) -> Result<Vec<TokenId>> {
        if text.len() > ALWAYS_TOKENIZED_BYTES {
            self.check_length(Key::Prompt, text)?;
        }
        let tokens = if add_special_tokens { self.tokenizer.encode(text) } else { self.tokenizer.encode_bare(text) };
        tokens.blame("text")
    }

    pub(super) fn render(&self, source: &PromptSource) -> Result<String> {
        match source {
            PromptSource::Tokens(tokens) => Ok(self.tokenizer.decode(tokens, false)),
            PromptSource::Chat { chat, template_key, truncation } => {
                let kept = self.truncated(source.key(), chat, *template_key, *truncation)?;
                self.tokenizer.render_chat(&kept).map_err(blame_chat(*template_key))
            }
            PromptSource::Gap(before, after) if self.fill_tokens.is_none() && after.is_empty() => Ok(before.clone()),
            PromptSource::Gap(before, after) => {
                Ok(self.tokenizer.decode(&self.encode_gap(before, after)?.tokens, false))
            }
            PromptSource::Text { chat: Some(chat), .. } if self.tokenizer.has_chat_template() => {
                self.tokenizer.render_chat(chat).map_err(blame_chat(source.key()))
            }
            PromptSource::Text { text, .. } => Ok(text.clone()),
        }
    }

    /// `key` holds the chat's text, and `template_key` asked for the template.
    fn encode_chat(&self, key: Key, chat: &Chat, template_key: Key) -> Result<Encoded> {
        let rendered = self.rendered(key, chat, template_key)?;
        let tokens = rendered.tokens().blame(key)?;
        Ok(Encoded { branches: rendered.branches(&tokens), ..tokens.into() })
    }

    fn rendered<'a>(&'a self, key: Key, chat: &'a Chat, template_key: Key) -> Result<RenderedChat<'a, dyn Encoder>> {
        let rendered = RenderedChat::checked(&*self.tokenizer, chat, |text| self.check_length(key, text));
        rendered.map_err(blame_chat(template_key))?
    }

    fn truncated<'c>(
        &self,
        key: Key,
        chat: &'c Chat,
        template_key: Key,
        how: Option<Truncation>,
    ) -> Result<Cow<'c, Chat>> {
        let Some(truncation) = how else { return Ok(Cow::Borrowed(chat)) };
        let count = |chat: &Chat| Ok(self.rendered(key, chat, template_key)?.tokens().blame(key)?.len());
        Ok(Cow::Owned(chat.without_messages(truncation.cut(chat, self.room(), count)?)))
    }

    fn encode_gap(&self, before: &str, after: &str) -> Result<Encoded> {
        self.check_length(Key::Prompt, before)?;
        self.check_length(Key::Suffix, after)?;
        match &self.fill_tokens {
            Some(fill) => {
                let tokens = fill.prompt(&*self.tokenizer, before, after).blame(Key::Prompt)?;
                Ok(Encoded { ends: fill.ends.clone(), ..tokens.into() })
            }
            // With nothing after the gap, any model can simply go on.
            None if after.is_empty() => Ok(self.tokenizer.encode_literal(before).blame(Key::Prompt)?.into()),
            None => {
                Err(Error::bad_value(Key::Suffix, "the model has no tokens for filling in the middle; leave it out"))
            }
        }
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
            tokens += self.tokenizer.encode_bare(piece).blame(key)?.len().saturating_sub(TOKENS_PER_CUT);
            if tokens > self.room() {
                return Err(self.too_long(key, tokens, false));
            }
            rest = later;
        }
        // A text of long tokens can fit a large context, and still be too long to split at once.
        let bytes = text.len().saturating_mul(MEMORY_PER_BYTE);
        if bytes > self.memory_limit {
            return Err(Error::TooLarge { bytes, limit: self.memory_limit });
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
        let can_raise = self.has_longer_context || self.limits.capacity < self.limits.context;
        Error::PromptTooLong { key, tokens, context: self.room(), is_exact, can_raise }
    }
}

/// Blames a chat's failure on the key that asked for the template, unless it is about a tool.
fn blame_chat(template_key: Key) -> impl Fn(decode_text::Error) -> Error {
    move |error| match &error {
        decode_text::Error::BadChat { place, .. } if place.split('[').next() == Some(Key::Tools.name()) => {
            Error::bad_value(Key::Tools, error)
        }
        _ => Error::bad_value(template_key, error),
    }
}
