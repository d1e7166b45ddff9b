use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use decode_core::{TokenId, TokenTable, Vocabulary};
use decode_text::{Chat, ChatTemplate, Encoder, Error as TextError, FillTokens, Markers};
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token_type::LlamaTokenAttr;
use llama_cpp_sys_2 as sys;

use crate::{Error, Message, Result, ffi};

/// llama.cpp counts in 32 bits, and writes a space as three bytes.
const MAX_TEXT: usize = 1 << 29;
pub(crate) const WITH_WORDPIECE: &str = "a model with BERT's tokenizer, which loses case and spacing,";

/// A GGUF file's tokenizer: it turns text and chats into tokens, and as a [`Vocabulary`] turns tokens into bytes.
/// [`Encoder`] has more methods.
pub struct Tokenizer {
    model: Arc<LlamaModel>,
    table: TokenTable,
    template: Option<ChatTemplate>,
    markers: OnceLock<Markers>,
    adds_space: bool,
    /// The pieces of a SentencePiece vocabulary that lacks some byte, where llama.cpp aborts on what it cannot spell.
    partial: Option<HashSet<Vec<u8>>>,
}

impl Tokenizer {
    /// The tokenizer of a model, which may have been loaded with `vocab_only`.
    pub fn new(model: impl Into<Arc<LlamaModel>>) -> Result<Self> {
        let model: Arc<LlamaModel> = model.into();
        let vocab = model.vocab();
        let kind = ffi::vocabulary_kind(&model);
        check_kind(kind, vocab.n_tokens())?;
        let is = |token, attribute| vocab.attr(token).contains(attribute);
        // Converters pad the vocabulary to the width of the logits.
        let last = vocab.tokens().filter(|&token| !is(token, LlamaTokenAttr::Unused)).last();
        let mut table = TokenTable::default();
        for token in (0..=last.map_or(-1, |last| last.0)).map(LlamaToken) {
            let bytes = vocab.token_to_piece(token, true, None);
            if is(token, LlamaTokenAttr::Control) || is(token, LlamaTokenAttr::Unknown) {
                table.push_special(bytes);
            } else {
                table.push(bytes);
            }
        }
        // llama.cpp's RWKV tokenizer loops for ever on a byte that only begins longer tokens.
        if kind == sys::LLAMA_VOCAB_TYPE_RWKV && !has_every_byte(&table) {
            return Err(Error::NotGenerative { what: "a model whose RWKV tokenizer lacks a token for some byte" });
        }
        let partial = (kind == sys::LLAMA_VOCAB_TYPE_SPM)
            .then(|| {
                vocab.tokens().filter_map(|token| Some(vocab.text(token)?.to_bytes().to_vec())).collect::<HashSet<_>>()
            })
            .filter(|pieces| !(0..=u8::MAX).all(|byte| pieces.contains(&byte_piece(byte))));
        let template = chat_template(&model, &table);
        let adds_space = match model.meta_val_str("tokenizer.ggml.add_space_prefix") {
            Ok(flag) => flag == "true" && [sys::LLAMA_VOCAB_TYPE_SPM, sys::LLAMA_VOCAB_TYPE_UGM].contains(&kind),
            Err(_) => kind == sys::LLAMA_VOCAB_TYPE_SPM,
        };
        Ok(Self { model, table, template, markers: OnceLock::new(), adds_space, partial })
    }

    /// The tokens of a prompt, with those that the tokenizer adds, such as BOS.
    pub fn encode(&self, text: &str) -> Result<Vec<TokenId>> {
        Encoder::encode(self, text).map_err(own_error)
    }

    /// The tokens of a chat, up to where the assistant's answer starts.
    pub fn encode_chat(&self, messages: &[Message]) -> Result<Vec<TokenId>> {
        self.chat_tokens(&Chat::new(messages)).map_err(own_error)
    }

    fn split(&self, text: &str, parse_special: bool) -> Result<Vec<TokenId>, TextError> {
        let failed = |cause| TextError::Tokenize { cause };
        if text.len() > MAX_TEXT {
            return Err(failed(format!("it has {} bytes and the limit is {MAX_TEXT}", text.len())));
        }
        if let Some(pieces) = &self.partial
            && let Some(character) = [' '].into_iter().chain(text.chars()).find(|&character| !spells(pieces, character))
        {
            return Err(failed(format!("the vocabulary has no token for {character:?}")));
        }
        let tokens = self.model.vocab().tokenize(text.as_bytes(), false, parse_special);
        let ids: Result<_, _> = tokens.into_iter().map(|token| TokenId::try_from(token.0)).collect();
        ids.map_err(|_| failed("the vocabulary has no token for a part of it".into()))
    }

    /// The tokens of `text` without the space that llama.cpp may put in front. A line feed takes that instead.
    fn split_unspaced(&self, text: &str) -> Option<Vec<TokenId>> {
        if !self.adds_space {
            return self.split(text, false).ok();
        }
        let (line_feed, tokens) = (self.split("\n", false).ok()?, self.split(&format!("\n{text}"), false).ok()?);
        tokens.strip_prefix(&line_feed[..]).map(<[_]>::to_vec)
    }

    /// The end of `tokens` that spells exactly `text`.
    fn ending(&self, mut tokens: Vec<TokenId>, text: &str) -> Option<Vec<TokenId>> {
        let mut rest = text.as_bytes();
        let mut first = tokens.len();
        while !rest.is_empty() {
            first = first.checked_sub(1).filter(|&first| !self.is_special(tokens[first]))?;
            rest = rest.strip_suffix(self.bytes(tokens[first]))?;
        }
        Some(tokens.split_off(first))
    }
}

/// llama.cpp writes -1 for a token that the vocabulary lacks.
fn id(token: LlamaToken) -> Option<TokenId> {
    token.0.try_into().ok()
}

fn check_kind(kind: sys::llama_vocab_type, tokens: i32) -> Result<()> {
    let what = match kind {
        _ if tokens == 0 => "a model without a tokenizer",
        sys::LLAMA_VOCAB_TYPE_SPM
        | sys::LLAMA_VOCAB_TYPE_BPE
        | sys::LLAMA_VOCAB_TYPE_UGM
        | sys::LLAMA_VOCAB_TYPE_RWKV
        | sys::LLAMA_VOCAB_TYPE_PLAMO2 => return Ok(()),
        sys::LLAMA_VOCAB_TYPE_WPM => WITH_WORDPIECE,
        _ => "a model without a tokenizer",
    };
    Err(Error::NotGenerative { what })
}

fn has_every_byte(table: &TokenTable) -> bool {
    let pieces = (0..table.vocab_size() as TokenId).map(|token| table.bytes(token));
    pieces.filter(|piece| piece.len() == 1).collect::<HashSet<_>>().len() == 256
}

/// The file's own Jinja, where llama.cpp's C interface would only guess which known format it resembles.
fn chat_template(model: &LlamaModel, table: &TokenTable) -> Option<ChatTemplate> {
    let source = model.chat_template(None).ok()?;
    let text = |token: TokenId| String::from_utf8_lossy(table.bytes(token)).into_owned();
    let vocab = model.vocab();
    let mut template = ChatTemplate::new(source.as_c_str().to_string_lossy())
        .token("bos_token", text(vocab.bos().0 as TokenId))
        .token("eos_token", text(vocab.eos().0 as TokenId));
    for (name, key) in [("unk_token", "unknown"), ("pad_token", "padding")] {
        let id = model.meta_val_str(&format!("tokenizer.ggml.{key}_token_id"));
        if let Some(token) = id.ok().and_then(|id| id.parse().ok()) {
            template = template.token(name, text(token));
        }
    }
    // Not `chat_template(Some(name))`, which frees the name before llama.cpp reads it.
    if let Ok(for_tools) = model.meta_val_str("tokenizer.chat_template.tool_use") {
        template = template.named("tool_use", for_tools);
    }
    Some(template)
}

fn own_error(error: TextError) -> Error {
    match error {
        TextError::NoChatTemplate => Error::NoChatTemplate,
        TextError::Tokenize { cause } => Error::Tokenize { cause },
        TextError::ChatTemplate { cause } => Error::ChatTemplate { cause },
        other => Error::ChatTemplate { cause: other.to_string() },
    }
}

fn byte_piece(byte: u8) -> Vec<u8> {
    format!("<0x{byte:02X}>").into_bytes()
}

fn spells(pieces: &HashSet<Vec<u8>>, character: char) -> bool {
    let piece = if character == ' ' { '▁' } else { character }.to_string().into_bytes();
    pieces.contains(&piece) || piece.into_iter().all(|byte| pieces.contains(&byte_piece(byte)))
}

impl Encoder for Tokenizer {
    fn encode(&self, text: &str) -> Result<Vec<TokenId>, TextError> {
        let vocab = self.model.vocab();
        let eos = id(vocab.eos()).filter(|_| vocab.should_add_eos());
        Ok(self.chat_bos().into_iter().chain(self.split(text, true)?).chain(eos).collect())
    }

    fn encode_bare(&self, text: &str) -> Result<Vec<TokenId>, TextError> {
        self.split(text, true)
    }

    fn encode_plain(&self, text: &str, markers: &Markers) -> Option<Vec<TokenId>> {
        // llama.cpp always looks for the markers that are not special, so no piece may hold a whole one.
        let pieces: Option<Vec<_>> =
            markers.cut(self, text).into_iter().map(|piece| self.split_unspaced(piece)).collect();
        Some(pieces?.concat())
    }

    fn added_tokens(&self) -> Vec<TokenId> {
        let vocab = self.model.vocab();
        let is_user_defined =
            |token: TokenId| vocab.attr(LlamaToken(token as i32)).contains(LlamaTokenAttr::UserDefined);
        (0..self.vocab_size() as TokenId).filter(|&token| self.is_special(token) || is_user_defined(token)).collect()
    }

    fn markers(&self) -> Cow<'_, Markers> {
        Cow::Borrowed(self.markers.get_or_init(|| Markers::new(self)))
    }

    fn fill_tokens(&self) -> Option<FillTokens> {
        let vocab = self.model.vocab();
        Some(FillTokens::new(self, [id(vocab.fim_pre())?, id(vocab.fim_suf())?, id(vocab.fim_mid())?]))
    }

    fn chat_bos(&self) -> Option<TokenId> {
        let vocab = self.model.vocab();
        id(vocab.bos()).filter(|_| vocab.should_add_bos())
    }

    fn chat_template(&self) -> Option<&ChatTemplate> {
        self.template.as_ref()
    }

    fn token_id(&self, name: &str) -> Option<TokenId> {
        let vocab = self.model.vocab();
        let has_name = |&token: &LlamaToken| vocab.text(token).is_some_and(|text| text.to_bytes() == name.as_bytes());
        vocab.tokens().find(has_name).map(|token| token.0 as TokenId)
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

    fn strips_leading_space(&self) -> bool {
        self.adds_space
    }

    fn tokenize(&self, text: &str) -> Option<Vec<TokenId>> {
        let tokens = self.split(text, false).ok()?;
        if tokens.iter().map(|&token| self.bytes(token).len()).sum::<usize>() == text.len() {
            return self.ending(tokens, text);
        }
        // llama.cpp has put a space in front. A line feed before the text takes it instead.
        self.ending(self.split(&format!("\n{text}"), false).ok()?, text)
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer").field("vocab_size", &self.vocab_size()).finish_non_exhaustive()
    }
}
