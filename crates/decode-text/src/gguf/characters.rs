//! BPE over characters, as in Gemma 4. It spells as SentencePiece does, and merges by a list.

use decode_core::TokenId;

use super::merge::Merges;
use super::sentence_piece::{SPACE, push_piece};
use super::tokens::Tokens;
use crate::Result;

/// Each line is one word, and so is each run of line feeds.
pub(super) fn encode(merges: &Merges, tokens: &Tokens, text: &str, out: &mut Vec<TokenId>) -> Result<()> {
    let spelled = text.replace(' ', SPACE);
    let mut rest = spelled.as_str();
    while !rest.is_empty() {
        let is_gap = rest.starts_with('\n');
        let word;
        (word, rest) = rest.split_at(rest.find(|character| (character == '\n') != is_gap).unwrap_or(rest.len()));
        match is_gap.then(|| tokens.id(word)).flatten() {
            Some(token) => out.push(token),
            None => merges.apply(word).into_iter().try_for_each(|piece| push_piece(tokens, piece, out))?,
        }
    }
    Ok(())
}
