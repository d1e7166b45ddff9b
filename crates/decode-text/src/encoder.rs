use decode_core::{TokenId, Vocabulary};

use crate::literal::Guard;
use crate::{Chat, ChatTemplate};
use crate::{Error, Result};

/// A [`Vocabulary`] that also turns prompts and chats into tokens. Only [`encode`](Self::encode) must be written.
///
/// ```
/// use decode_text::{Chat, ChatTemplate, Encoder, Message, Result};
/// use decode_core::{TokenId, TokenTable, Vocabulary};
///
/// struct Bytes(TokenTable, ChatTemplate);
///
/// impl Vocabulary for Bytes {
///     fn vocab_size(&self) -> usize { 256 }
///     fn bytes(&self, token: TokenId) -> &[u8] { self.0.bytes(token) }
/// }
///
/// impl Encoder for Bytes {
///     fn encode(&self, text: &str) -> Result<Vec<TokenId>> { Ok(text.bytes().map(TokenId::from).collect()) }
///     fn chat_template(&self) -> Option<&ChatTemplate> { Some(&self.1) }
/// }
///
/// let bytes = Bytes((0..=255).map(|byte| [byte]).collect(), ChatTemplate::new("Q: {{ messages[0].content }} A:"));
/// let prompt = bytes.chat_tokens(&Chat::new(&[Message::new("user", "Why?")]))?;
/// assert_eq!(bytes.decode(&prompt, true), "Q: Why? A:");
/// # Ok::<(), decode_text::Error>(())
/// ```
pub trait Encoder: Vocabulary {
    /// The tokens of a prompt, with those that the tokenizer adds, such as BOS. A special token's name is that token.
    fn encode(&self, text: &str) -> Result<Vec<TokenId>>;

    /// As [`encode`](Self::encode), with no token added. Write it if `encode` adds any, as a template writes its own.
    fn encode_bare(&self, text: &str) -> Result<Vec<TokenId>> {
        self.encode(text)
    }

    /// As [`encode`](Self::encode), but a special token's name stays text. The provided method needs
    /// [`Vocabulary::tokenize`] for a text that holds such a name.
    fn encode_literal(&self, text: &str) -> Result<Vec<TokenId>> {
        let guard = Guard::new(self, &[text])?;
        let marked = guard.mark(text);
        guard.respell(self, &marked, self.encode(&marked)?)
    }

    /// The template that chats are rendered with.
    fn chat_template(&self) -> Option<&ChatTemplate> {
        None
    }

    /// Whether there is a chat template. Only rendering finds out if it works.
    fn has_chat_template(&self) -> bool {
        self.chat_template().is_some()
    }

    /// The text of a chat, up to where the model goes on.
    fn render_chat(&self, chat: &Chat) -> Result<String> {
        let template = self.chat_template().ok_or(Error::NoChatTemplate)?;
        match chat.guarded(self)? {
            Some((guard, marked)) => Ok(guard.unmark(&template.render(&marked)?)),
            None => template.render(chat),
        }
    }

    /// The tokens of a chat, up to where the model goes on. The template alone writes BOS.
    fn chat_tokens(&self, chat: &Chat) -> Result<Vec<TokenId>> {
        self.rendered_chat_tokens(chat, &self.render_chat(&chat.unguarded())?)
    }

    /// The second half of [`chat_tokens`](Self::chat_tokens), for a caller who wants a look at the text before it is split.
    /// `text` is what the chat renders as without [`split_special_tokens`](Chat::split_special_tokens). The chat is
    /// rendered again only if a special token's name in it has to stay text.
    ///
    /// An engine calls this, so an encoder that makes a chat's tokens in its own way overrides it.
    fn rendered_chat_tokens(&self, chat: &Chat, text: &str) -> Result<Vec<TokenId>> {
        match chat.guarded(self)? {
            Some((guard, marked)) if marked != *chat.unguarded() => {
                let text = self.render_chat(&marked)?;
                guard.respell(self, &text, self.encode_bare(&text)?)
            }
            _ => self.encode_bare(text),
        }
    }

    /// The text of a whole sequence. Unknown ids give nothing, and bytes that are not UTF-8 give U+FFFD.
    fn decode(&self, tokens: &[TokenId], skip_special_tokens: bool) -> String {
        spell(self, tokens, skip_special_tokens)
    }

    /// The token called `name`, such as `<|im_end|>`. The provided method searches the tokens' bytes.
    fn token_id(&self, name: &str) -> Option<TokenId> {
        (0..self.vocab_size() as TokenId).find(|&token| !name.is_empty() && self.bytes(token) == name.as_bytes())
    }
}

pub(crate) fn spell(vocabulary: &(impl Vocabulary + ?Sized), tokens: &[TokenId], skip_special_tokens: bool) -> String {
    let shown = tokens.iter().filter(|&&token| !(skip_special_tokens && vocabulary.is_special(token)));
    let bytes: Vec<u8> = shown.flat_map(|&token| vocabulary.bytes(token)).copied().collect();
    let start = usize::from(vocabulary.strips_leading_space() && bytes.starts_with(b" "));
    String::from_utf8_lossy(&bytes[start..]).into_owned()
}
