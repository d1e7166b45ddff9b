use std::borrow::Cow;

use decode_core::{TokenId, Vocabulary};

use crate::{Chat, ChatTemplate, FillTokens, Markers, RenderedChat, Result, markers};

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

    /// As [`encode`](Self::encode), but a [marker](Markers)'s name stays text.
    fn encode_literal(&self, text: &str) -> Result<Vec<TokenId>> {
        let [first, last] = markers::added_around(self)?;
        Ok([first, markers::split(self, &self.markers(), text, &[])?, last].concat())
    }

    /// The tokens of a text in the middle of a sequence, with no space added, and with no name of `markers` looked for.
    /// It is needed only for a text that holds such a name. The provided method needs [`Vocabulary::tokenize`].
    fn encode_plain(&self, text: &str, markers: &Markers) -> Option<Vec<TokenId>> {
        let pieces: Option<Vec<_>> = markers.cut(self, text).into_iter().map(|piece| self.tokenize(piece)).collect();
        Some(pieces?.concat())
    }

    /// The tokens that are looked for by name before the rest of a text is split. The provided method gives the special
    /// ones.
    fn added_tokens(&self) -> Vec<TokenId> {
        (0..self.vocab_size() as TokenId).filter(|&token| self.is_special(token)).collect()
    }

    /// The tokens that give a chat its structure. The provided method finds them anew, so keep them and lend them.
    fn markers(&self) -> Cow<'_, Markers> {
        Cow::Owned(Markers::new(self))
    }

    /// The tokens with which the model fills in the middle, if it has them. The provided method goes by their names.
    fn fill_tokens(&self) -> Option<FillTokens> {
        FillTokens::by_name(self)
    }

    /// The token that a chat must begin with, whether or not its template writes it. GGUF files can ask for one.
    fn chat_bos(&self) -> Option<TokenId> {
        None
    }

    /// The template that chats are rendered with.
    fn chat_template(&self) -> Option<&ChatTemplate> {
        None
    }

    /// Whether there is a chat template. Only rendering finds out if it works.
    fn has_chat_template(&self) -> bool {
        self.chat_template().is_some()
    }

    /// The [text](RenderedChat::text) of a chat, up to where the model goes on.
    fn render_chat(&self, chat: &Chat) -> Result<String> {
        Ok(RenderedChat::new(self, chat)?.into_text())
    }

    /// The [tokens](RenderedChat::tokens) of a chat, up to where the model goes on.
    fn chat_tokens(&self, chat: &Chat) -> Result<Vec<TokenId>> {
        RenderedChat::new(self, chat)?.tokens()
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
