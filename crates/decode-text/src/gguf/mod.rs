//! The tokenizer of a GGUF file. It gives llama.cpp's ids, which now and then are not those of the original.

mod byte_level;
mod characters;
mod merge;
mod sentence_piece;
mod splitter;
mod tokens;
mod words;

use decode_core::{TokenId, TokenTable};
use decode_files::Object;
use serde_json::Map;

use self::splitter::GgufSplitter;
use self::tokens::{Kind, Scheme, Tokens};
use crate::spelling::fallback_byte;
use crate::{Result, Tokenizer};

/// What the `tokenizer` keys of a GGUF file give.
#[derive(Debug)]
#[non_exhaustive]
pub struct GgufTokenizer {
    /// The tokenizer, with its chat template.
    pub tokenizer: Tokenizer,
    /// How many tokens the file lists, padding included. This is the width of the logits.
    pub vocab_size: usize,
    /// The tokens at which llama.cpp ends generation, rising.
    pub end_tokens: Vec<TokenId>,
}

impl GgufTokenizer {
    /// Takes the vocabulary out of `keys`, which are those of a [header](decode_files::gguf::Header).
    pub fn read(keys: &mut Object) -> Result<Self> {
        let tokens = Tokens::read(keys)?;
        let (vocab_size, mut end_tokens) = (tokens.len(), tokens.ends.clone());
        end_tokens.sort_unstable();
        end_tokens.dedup();
        let (table, templates, named_tokens) = (table(&tokens), templates(keys)?, named_tokens(keys, &tokens)?);
        let splitter = GgufSplitter::read(keys, tokens)?;
        let tokenizer = Tokenizer::from_parts(Box::new(splitter), table, templates, named_tokens);
        Ok(Self { tokenizer, vocab_size, end_tokens })
    }
}

fn table(tokens: &Tokens) -> TokenTable {
    // Converters pad the vocabulary to the width of the logits.
    let used = tokens.kinds.iter().rposition(|&kind| kind != Kind::Unused).map_or(0, |last| last + 1);
    let mut table = TokenTable::default();
    for (name, kind) in tokens.names.iter().zip(&tokens.kinds).take(used) {
        match (kind, tokens.scheme) {
            (Kind::Normal, Scheme::ByteLevel) => table.push(byte_level::bytes(name)),
            (Kind::Normal, Scheme::SentencePiece | Scheme::Characters) => table.push(sentence_piece::bytes(name)),
            (Kind::Control, _) => table.push_special(name),
            (Kind::UserDefined, _) => table.push(name),
            (Kind::Byte, _) => table.push(fallback_byte(name).as_slice()),
            (Kind::Unused, _) => table.push(""),
        }
    }
    table
}

/// The chat templates, by name.
fn templates(keys: &Object) -> Result<Vec<(String, String)>> {
    const KEY: &str = "tokenizer.chat_template";
    let mut templates = Vec::from_iter(keys.get(KEY)?.map(|source| ("default".to_owned(), source)));
    for (name, _) in keys.starting_with(&format!("{KEY}.")) {
        templates.push((name.to_owned(), keys.require(&format!("{KEY}.{name}"))?));
    }
    Ok(templates)
}

/// The special tokens that a template can name.
fn named_tokens(keys: &Object, tokens: &Tokens) -> Result<Map<String, serde_json::Value>> {
    let roles = [
        ("bos_token", tokens.bos),
        ("eos_token", tokens.eos),
        ("unk_token", tokens.keyed(keys, "unknown")?),
        ("pad_token", tokens.keyed(keys, "padding")?),
    ];
    let named =
        |(role, token): (&str, Option<TokenId>)| Some((role.into(), tokens.names[token? as usize].clone().into()));
    Ok(roles.into_iter().filter_map(named).collect())
}
