//! From the pieces of `tokenizer.json` to the bytes that they stand for.

use std::path::Path;

use decode_core::TokenTable;
use decode_files::FileError;
use serde_json::Value;

use crate::{Error, Result};

/// More ids than this are taken for damage, as the table has a slot for each.
const MAX_VOCAB_SIZE: usize = 1 << 24;

pub(crate) fn table(tokenizer: &tokenizers::Tokenizer, spelling: &Spelling, path: &Path) -> Result<TokenTable> {
    let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder();
    let pieces = tokenizer.get_vocab(false);
    let size = pieces.values().chain(added.keys()).max().map_or(0, |&last| last as usize + 1);
    if size == 0 || size > MAX_VOCAB_SIZE {
        return Err(Error::malformed(path, format!("it has {size} token ids, and needs 1 to {MAX_VOCAB_SIZE}")));
    }
    let mut by_id = vec![""; size];
    for (piece, &id) in &pieces {
        by_id[id as usize] = piece;
    }

    let mut table = TokenTable::default();
    for (id, piece) in (0..).zip(by_id) {
        match added.get(&id) {
            Some(token) if token.special => table.push_special(&token.content),
            // An added token is matched against the text itself, before bytes are renamed.
            Some(token) if spelling.byte_level => table.push(&token.content),
            Some(token) => table.push(spelling.bytes(&token.content)),
            None => table.push(spelling.bytes(piece)),
        }
    }
    Ok(table)
}

/// What the tokenizer's decoder does to a piece in the middle of a text.
#[derive(Default)]
pub(crate) struct Spelling {
    pub(crate) byte_level: bool,
    /// The space that begins the whole text is dropped.
    pub(crate) strips_first_space: bool,
    byte_fallback: bool,
    replacements: Vec<(String, String)>,
    /// The pieces have been joined, so that later steps see only the ends of the whole text.
    fused: bool,
}

impl Spelling {
    pub(crate) fn new(tokenizer: &tokenizers::Tokenizer, path: &Path) -> Result<Self> {
        let mut spelling = Self::default();
        spelling.add(&serde_json::to_value(tokenizer.get_decoder()).map_err(|error| Error::malformed(path, error))?)?;
        Ok(spelling)
    }

    fn add(&mut self, decoder: &Value) -> Result<()> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match decoder["type"].as_str() {
            Some("Sequence") => {
                decoder["decoders"].as_array().into_iter().flatten().try_for_each(|step| self.add(step))?
            }
            Some("ByteLevel") => (self.byte_level, self.fused) = (true, true),
            Some("ByteFallback") => self.byte_fallback = true,
            Some("Metaspace") => {
                self.replacements.push((text(&decoder["replacement"]), " ".into()));
                self.strips_first_space |= decoder["prepend_scheme"] != "never";
            }
            // A token's bytes must not depend on its neighbours, which such a step would see.
            Some("Replace")
                if self.byte_level || ((self.fused || self.byte_fallback) && decoder["pattern"]["String"] != "▁") =>
            {
                return Err(Error::unsupported("a tokenizer whose decoder has a `Replace` across tokens"));
            }
            Some("Replace") if decoder["pattern"]["String"].is_string() => {
                self.replacements.push((text(&decoder["pattern"]["String"]), text(&decoder["content"])));
            }
            Some("Fuse") => self.fused = true,
            Some("Strip") if decoder["start"] == 0 && decoder["stop"] == 0 => {}
            Some("Strip")
                if self.fused && decoder["content"] == " " && decoder["start"] == 1 && decoder["stop"] == 0 =>
            {
                self.strips_first_space = true;
            }
            Some(other) => return Err(Error::unsupported(format!("a tokenizer with a `{other}` decoder"))),
            None => return Err(Error::unsupported("a tokenizer that has no decoder")),
        }
        Ok(())
    }

    fn bytes(&self, piece: &str) -> Vec<u8> {
        if let Some(byte) = fallback_byte(piece).filter(|_| self.byte_fallback) {
            return vec![byte];
        }
        let piece = self.replacements.iter().fold(piece.to_owned(), |piece, (from, to)| piece.replace(from, to));
        let renamed = self.byte_level.then(|| piece.chars().map(renamed_byte).collect()).flatten();
        renamed.unwrap_or_else(|| piece.into_bytes())
    }
}

pub(crate) fn fallback_byte(piece: &str) -> Option<u8> {
    let digits = piece.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}

/// Byte-level pieces write a visible Latin-1 byte as itself, and the other 68 as U+0100 onwards.
pub(crate) fn renamed_byte(character: char) -> Option<u8> {
    match u32::from(character) {
        code @ (0x21..=0x7e | 0xa1..=0xac | 0xae..=0xff) => Some(code as u8),
        code @ 0x100..=0x120 => Some((code - 0x100) as u8),
        code @ 0x121..=0x142 => Some((code - 0x121 + 0x7f) as u8),
        0x143 => Some(0xad),
        _ => None,
    }
}
