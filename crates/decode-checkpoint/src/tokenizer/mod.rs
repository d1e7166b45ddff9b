mod chat;
mod continuation;
mod spelling;

use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

use decode_core::{Message, TokenId, TokenTable, Vocabulary};

use self::chat::Chat;
use self::continuation::Continuation;
use crate::json::read_text;
use crate::source::files;
use crate::{Error, Result};

/// Turns text and chats into tokens, and as a [`Vocabulary`] turns tokens into bytes.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    table: TokenTable,
    chat: Chat,
    continuation: OnceLock<Option<Continuation>>,
}

impl Tokenizer {
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(files::TOKENIZER);
        let mut inner: tokenizers::Tokenizer =
            read_text(&path)?.parse().map_err(|error| Error::malformed(&path, error))?;
        // These are left over from training, and would silently cut or pad a prompt.
        inner.with_padding(None).with_truncation(None).map_err(|error| Error::malformed(&path, error))?;
        let table = spelling::table(&inner, &path)?;
        Ok(Self { inner, table, chat: Chat::read(folder)?, continuation: OnceLock::new() })
    }

    /// The tokens of a prompt, with those that the tokenizer adds, such as BOS.
    pub fn encode(&self, text: &str) -> Result<Vec<TokenId>> {
        self.split(text, true)
    }

    /// Whether the model comes with a chat template. Only [`encode_chat`](Self::encode_chat) finds out if it works.
    pub fn has_chat_template(&self) -> bool {
        self.chat.has_template()
    }

    /// The tokens of a chat, up to where the assistant's answer starts. The template alone writes BOS.
    pub fn encode_chat(&self, messages: &[Message]) -> Result<Vec<TokenId>> {
        self.split(&self.chat.render(messages)?, false)
    }

    pub(crate) fn eos(&self) -> Option<TokenId> {
        self.inner.token_to_id(self.chat.named_token("eos_token")?)
    }

    fn split(&self, text: &str, add_special_tokens: bool) -> Result<Vec<TokenId>> {
        let encoding = self.inner.encode_fast(text, add_special_tokens);
        Ok(encoding.map_err(|error| Error::Tokenize { cause: error.to_string() })?.get_ids().to_vec())
    }
}

impl Vocabulary for Tokenizer {
    fn vocab_size(&self) -> usize {
        self.table.vocab_size()
    }

    fn bytes(&self, token: TokenId) -> &[u8] {
        self.table.bytes(token)
    }

    fn is_special(&self, token: TokenId) -> bool {
        self.table.is_special(token)
    }

    fn tokenize(&self, text: &str) -> Option<Vec<TokenId>> {
        let continuation = self.continuation.get_or_init(|| Continuation::new(&self.inner)).as_ref()?;
        let tokens = continuation.split(self.inner.get_model(), text)?;
        let exact = tokens.iter().flat_map(|&token| self.bytes(token)).eq(text.as_bytes());
        (exact && !tokens.iter().any(|&token| self.is_special(token))).then_some(tokens)
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer").field("vocab_size", &self.vocab_size()).finish_non_exhaustive()
    }
}
