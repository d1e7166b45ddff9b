use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use decode_core::{TokenId, TokenTable, Vocabulary};
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token_type::LlamaTokenAttr;
use llama_cpp_2::vocab::VocabType;

use crate::{Error, Message, Result, chat};

/// llama.cpp counts in 32 bits, and writes a space as three bytes.
const MAX_TEXT: usize = 1 << 29;

/// A GGUF file's tokenizer: it turns text and chats into tokens, and as a [`Vocabulary`] turns tokens into bytes.
pub struct Tokenizer {
    model: Arc<LlamaModel>,
    table: TokenTable,
    template: Option<String>,
    /// The pieces of a SentencePiece vocabulary that lacks some byte, where llama.cpp aborts on what it cannot spell.
    partial: Option<HashSet<Vec<u8>>>,
}

impl Tokenizer {
    /// The tokenizer of a model, which may have been loaded with `vocab_only`.
    pub fn new(model: impl Into<Arc<LlamaModel>>) -> Result<Self> {
        let model: Arc<LlamaModel> = model.into();
        let vocab = model.vocab();
        if vocab.vocab_type() == VocabType::NONE || vocab.n_tokens() == 0 {
            return Err(Error::NotGenerative { what: "a model without a tokenizer" });
        }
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
        let partial = (vocab.vocab_type() == VocabType::SPM)
            .then(|| {
                vocab.tokens().filter_map(|token| Some(vocab.text(token)?.to_bytes().to_vec())).collect::<HashSet<_>>()
            })
            .filter(|pieces| !(0..=u8::MAX).all(|byte| pieces.contains(&byte_piece(byte))));
        let template = model.chat_template(None).ok().map(|text| text.as_c_str().to_string_lossy().into_owned());
        Ok(Self { model, table, template, partial })
    }

    /// The tokens of a prompt, with those that the tokenizer adds, such as BOS.
    pub fn encode(&self, text: &str) -> Result<Vec<TokenId>> {
        let vocab = self.model.vocab();
        let added = |wanted: bool, token: LlamaToken| TokenId::try_from(token.0).ok().filter(|_| wanted);
        let (bos, eos) = (added(vocab.should_add_bos(), vocab.bos()), added(vocab.should_add_eos(), vocab.eos()));
        Ok(bos.into_iter().chain(self.split(text, true)?).chain(eos).collect())
    }

    /// Whether the file has a chat template. Only [`encode_chat`](Self::encode_chat) finds out if it works.
    pub fn has_chat_template(&self) -> bool {
        self.template.is_some()
    }

    /// The tokens of a chat, up to where the assistant's answer starts. The template alone writes BOS.
    pub fn encode_chat(&self, messages: &[Message]) -> Result<Vec<TokenId>> {
        let (template, vocab) = (self.template.as_ref().ok_or(Error::NoChatTemplate)?, self.model.vocab());
        let [bos, eos] =
            [vocab.bos(), vocab.eos()].map(|token| String::from_utf8_lossy(self.bytes(token.0 as TokenId)));
        self.split(&chat::render(template, &bos, &eos, messages)?, true)
    }

    fn split(&self, text: &str, parse_special: bool) -> Result<Vec<TokenId>> {
        if text.len() > MAX_TEXT {
            return Err(Error::Tokenize { cause: format!("it has {} bytes and the limit is {MAX_TEXT}", text.len()) });
        }
        if let Some(pieces) = &self.partial
            && let Some(character) = [' '].into_iter().chain(text.chars()).find(|&character| !spells(pieces, character))
        {
            return Err(Error::Tokenize { cause: format!("the vocabulary has no token for {character:?}") });
        }
        let tokens = self.model.vocab().tokenize(text.as_bytes(), false, parse_special);
        Ok(tokens.into_iter().map(|token| token.0 as TokenId).collect())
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

fn byte_piece(byte: u8) -> Vec<u8> {
    format!("<0x{byte:02X}>").into_bytes()
}

fn spells(pieces: &HashSet<Vec<u8>>, character: char) -> bool {
    let piece = if character == ' ' { '▁' } else { character }.to_string().into_bytes();
    pieces.contains(&piece) || piece.into_iter().all(|byte| pieces.contains(&byte_piece(byte)))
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
