//! The tokenizer of a GGUF file. It gives llama.cpp's ids, which now and then are not those of the original.

mod byte_level;
mod merge;
mod sentence_piece;
mod tokens;
mod words;

use std::cmp::Reverse;

use decode_core::{TokenId, TokenTable};
use decode_files::Object;
use serde_json::Map;

use self::byte_level::ByteLevel;
use self::sentence_piece::SentencePiece;
use self::tokens::{Kind, Scheme, Tokens};
use crate::spelling::fallback_byte;
use crate::tokenizer::Splitter;
use crate::{Error, Result, Tokenizer};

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
            (Kind::Normal, Scheme::SentencePiece) => table.push(sentence_piece::bytes(name)),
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

struct GgufSplitter {
    tokens: Tokens,
    encoder: Encoder,
    /// The tokens that are looked for by name before anything is merged, longest first.
    whole_names: Vec<TokenId>,
    /// Whether those tokens swallow the spaces after them, as Phi-3's do.
    swallows_spaces: bool,
    added_first: Option<TokenId>,
    added_last: Option<TokenId>,
}

enum Encoder {
    ByteLevel(ByteLevel),
    SentencePiece(SentencePiece),
}

#[derive(Clone, Copy)]
enum Fragment<'a> {
    Text(&'a str),
    Token(TokenId),
}

impl GgufSplitter {
    fn read(keys: &mut Object, tokens: Tokens) -> Result<Self> {
        const PREPEND: &str = "tokenizer.ggml.metaspace.prepend_scheme";
        let (encoder, usually_adds_bos) = match tokens.scheme {
            Scheme::SentencePiece => (Encoder::SentencePiece(SentencePiece::read(keys, &tokens)?), true),
            Scheme::ByteLevel if keys.get::<String>(PREPEND)?.is_some_and(|scheme| scheme != "never") => {
                return Err(Error::needs_llama_cpp(format!("BPE with an added space (`{PREPEND}`)")));
            }
            Scheme::ByteLevel => {
                let encoder = ByteLevel::read(keys)?;
                let adds_bos = encoder.words.adds_bos;
                (Encoder::ByteLevel(encoder), adds_bos)
            }
        };
        let is_whole = |&token: &TokenId| matches!(tokens.kinds[token as usize], Kind::Control | Kind::UserDefined);
        let mut whole_names: Vec<_> = (0..tokens.len() as TokenId).filter(is_whole).collect();
        whole_names.sort_by_key(|&token| Reverse(tokens.names[token as usize].len()));
        // No key says this, so llama.cpp goes by the model's name.
        let name = keys.get::<String>("general.name")?.unwrap_or_default().to_lowercase();
        let adds_bos = keys.flag("tokenizer.ggml.add_bos_token", usually_adds_bos)?;
        let adds_eos = keys.flag("tokenizer.ggml.add_eos_token", false)?;
        Ok(Self {
            encoder,
            whole_names,
            swallows_spaces: name.contains("phi-3") || name.contains("phi3"),
            added_first: tokens.bos.filter(|_| adds_bos),
            added_last: tokens.eos.filter(|_| adds_eos),
            tokens,
        })
    }

    /// Cuts out the tokens that are written by name. Where two overlap, the longer wins.
    fn fragments<'a>(&self, text: &'a str, with_control: bool) -> Vec<Fragment<'a>> {
        let mut fragments = vec![Fragment::Text(text)];
        for &token in &self.whole_names {
            let name = self.tokens.names[token as usize].as_str();
            if (!with_control && self.tokens.kinds[token as usize] == Kind::Control) || !text.contains(name) {
                continue;
            }
            let swallows_spaces = self.swallows_spaces && !["<unk>", "<s>", "<|endoftext|>"].contains(&name);
            for fragment in std::mem::take(&mut fragments) {
                let Fragment::Text(mut rest) = fragment else {
                    fragments.push(fragment);
                    continue;
                };
                while let Some((before, after)) = rest.split_once(name) {
                    fragments.extend([Fragment::Text(before), Fragment::Token(token)]);
                    rest = if swallows_spaces { after.trim_start_matches(ASCII_SPACES) } else { after };
                }
                fragments.push(Fragment::Text(rest));
            }
        }
        fragments
    }

    /// If the text `continues` another, no space is added anywhere.
    fn split(&self, text: &str, with_control: bool, continues: bool) -> Result<Vec<TokenId>> {
        let mut out = Vec::new();
        for fragment in self.fragments(text, with_control) {
            match (fragment, &self.encoder) {
                (Fragment::Token(token), _) => out.push(token),
                (Fragment::Text(""), _) => {}
                (Fragment::Text(text), Encoder::ByteLevel(encoder)) => encoder.encode(&self.tokens, text, &mut out),
                (Fragment::Text(text), Encoder::SentencePiece(encoder)) => {
                    encoder.encode(&self.tokens, text, continues, &mut out)?;
                }
            }
        }
        Ok(out)
    }
}

/// Those of C's `isspace`.
const ASCII_SPACES: [char; 6] = [' ', '\t', '\n', '\x0b', '\x0c', '\r'];

impl Splitter for GgufSplitter {
    fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<TokenId>> {
        let tokens = self.split(text, true, false)?;
        let [first, last] = [self.added_first, self.added_last].map(|token| token.filter(|_| add_special_tokens));
        Ok(first.into_iter().chain(tokens).chain(last).collect())
    }

    fn continuation(&self, text: &str) -> Option<Vec<TokenId>> {
        self.split(text, false, true).ok()
    }

    fn token(&self, name: &str) -> Option<TokenId> {
        self.tokens.id(name)
    }

    fn strips_first_space(&self) -> bool {
        matches!(&self.encoder, Encoder::SentencePiece(encoder) if encoder.adds_space)
    }
}
