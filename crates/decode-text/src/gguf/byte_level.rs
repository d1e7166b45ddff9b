//! BPE over bytes, as in GPT-2.

use std::collections::HashMap;

use decode_core::TokenId;
use decode_files::Object;

use super::merge::merge;
use super::tokens::Tokens;
use super::words::PreTokenizer;
use crate::Result;
use crate::spelling::renamed_byte;

pub(super) struct ByteLevel {
    pub(super) words: PreTokenizer,
    /// Each merge's place in the list, by its two pieces with a space between them.
    ranks: HashMap<String, u32>,
    /// The character that the pieces have for each byte.
    alphabet: Box<[char; 256]>,
}

impl ByteLevel {
    pub(super) fn read(keys: &mut Object) -> Result<Self> {
        let words = PreTokenizer::read(keys)?;
        let merges: Vec<String> = keys.take("tokenizer.ggml.merges")?;
        let mut ranks = HashMap::with_capacity(merges.len());
        for (rank, pair) in (0..).zip(merges) {
            ranks.entry(pair).or_insert(rank);
        }
        let mut alphabet = Box::new(['\0'; 256]);
        for character in '\0'..='\u{143}' {
            if let Some(byte) = renamed_byte(character) {
                alphabet[usize::from(byte)] = character;
            }
        }
        Ok(Self { words, ranks, alphabet })
    }

    pub(super) fn encode(&self, tokens: &Tokens, text: &str, out: &mut Vec<TokenId>) {
        let (mut spelled, mut key) = (String::new(), String::new());
        for word in self.words.split(text) {
            spelled.clear();
            spelled.extend(word.bytes().map(|byte| self.alphabet[usize::from(byte)]));
            if self.words.prefers_whole_words
                && let Some(token) = tokens.id(&spelled)
            {
                out.push(token);
                continue;
            }
            let rank = |pair: &str, middle: usize| {
                key.clear();
                key.extend([&pair[..middle], " ", &pair[middle..]]);
                self.ranks.get(&key).map(|&rank| f64::from(rank))
            };
            for piece in merge(&spelled, rank) {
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
