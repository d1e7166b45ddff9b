//! BPE over bytes, as in GPT-2.

use decode_core::TokenId;
use decode_files::Object;

use super::merge::Merges;
use super::tokens::Tokens;
use super::words::PreTokenizer;
use crate::Result;
use crate::spelling::renamed_byte;

pub(super) struct ByteLevel {
    pub(super) words: PreTokenizer,
    merges: Merges,
    /// The character that the pieces have for each byte.
    alphabet: Box<[char; 256]>,
}

impl ByteLevel {
    pub(super) fn read(keys: &mut Object) -> Result<Self> {
        let words = PreTokenizer::read(keys)?;
        let merges = Merges::read(keys)?;
        let mut alphabet = Box::new(['\0'; 256]);
        for character in '\0'..='\u{143}' {
            if let Some(byte) = renamed_byte(character) {
                alphabet[usize::from(byte)] = character;
            }
        }
        Ok(Self { words, merges, alphabet })
    }

    pub(super) fn encode(&self, tokens: &Tokens, text: &str, out: &mut Vec<TokenId>) {
        let mut spelled = String::new();
        for word in self.words.split(text) {
            spelled.clear();
            spelled.extend(word.bytes().map(|byte| self.alphabet[usize::from(byte)]));
            if self.words.prefers_whole_words
                && let Some(token) = tokens.id(&spelled)
            {
                out.push(token);
                continue;
            }
            for piece in self.merges.apply(&spelled) {
                match tokens.id(piece) {
                    Some(token) => out.push(token),
                    // Some vocabularies lack a few control bytes, which llama.cpp and transformers both leave out.
                    None => out.extend(piece.split_inclusive(|_| true).filter_map(|byte| tokens.id(byte))),
                }
            }
        }
    }
}

/// The bytes that a piece stands for.
pub(super) fn bytes(piece: &str) -> Vec<u8> {
    piece.chars().map(renamed_byte).collect::<Option<_>>().unwrap_or_else(|| piece.into())
}
