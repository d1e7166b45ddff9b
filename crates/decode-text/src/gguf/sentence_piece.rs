//! SentencePiece's BPE, which joins characters by the scores of the tokens that they make.

use decode_core::TokenId;
use decode_files::Object;

use super::merge::merge;
use super::tokens::{Tokens, per_token};
use crate::{Error, Result};

/// How the pieces write a space.
pub(super) const SPACE: &str = "▁";

pub(super) struct SentencePiece {
    scores: Vec<f32>,
    /// A space is put before the text, and after each special token.
    pub(super) adds_space: bool,
}

impl SentencePiece {
    pub(super) fn read(keys: &Object, tokens: &Tokens) -> Result<Self> {
        Ok(Self {
            scores: per_token(keys, "tokenizer.ggml.scores", tokens.len(), 0.0)?,
            adds_space: keys.flag("tokenizer.ggml.add_space_prefix", true)?,
        })
    }

    pub(super) fn encode(&self, tokens: &Tokens, text: &str, continues: bool, out: &mut Vec<TokenId>) -> Result<()> {
        let mut spelled = text.replace(' ', SPACE);
        if self.adds_space && !continues {
            spelled.insert_str(0, SPACE);
        }
        // Subtracting gives 0 and -0 the same cost, which negating would not.
        let cost = |pair: &str, _| tokens.id(pair).map(|token| 0.0 - f64::from(self.scores[token as usize]));
        for piece in merge(&spelled, cost) {
            push_piece(tokens, piece, out)?;
        }
        Ok(())
    }
}

/// Adds a piece's token, or else those of its bytes.
pub(super) fn push_piece(tokens: &Tokens, piece: &str, out: &mut Vec<TokenId>) -> Result<()> {
    if let Some(token) = tokens.id(piece) {
        out.push(token);
        return Ok(());
    }
    for byte in piece.bytes() {
        let unspelled = || Error::Tokenize { cause: format!("the vocabulary has no token for {piece:?}") };
        out.push(tokens.id(&format!("<0x{byte:02X}>")).ok_or_else(unspelled)?);
    }
    Ok(())
}

/// The bytes that a piece stands for.
pub(super) fn bytes(piece: &str) -> Vec<u8> {
    piece.replace(SPACE, " ").into_bytes()
}
