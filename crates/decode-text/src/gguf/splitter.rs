//! Cuts a text at the tokens that are written by name, and splits the rest by the file's scheme.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use decode_core::TokenId;
use decode_files::{FileError, Object};

use super::byte_level::ByteLevel;
use super::characters;
use super::merge::Merges;
use super::sentence_piece::SentencePiece;
use super::tokens::{Kind, Scheme, Tokens};
use crate::tokenizer::Splitter;
use crate::{Error, Markers, Result};

pub(super) struct GgufSplitter {
    tokens: Tokens,
    encoder: Encoder,
    /// The tokens that are looked for by name before anything is merged, longest first.
    whole_names: Vec<TokenId>,
    /// Finds which of those a text holds, as there can be thousands.
    finder: AhoCorasick,
    /// Whether those tokens swallow the spaces after them, as Phi-3's do.
    swallows_spaces: bool,
    added_first: Option<TokenId>,
    added_last: Option<TokenId>,
}

enum Encoder {
    ByteLevel(ByteLevel),
    Characters(Merges),
    SentencePiece(SentencePiece),
}

#[derive(Clone, Copy)]
enum Fragment<'a> {
    Text(&'a str),
    Token(TokenId),
}

impl GgufSplitter {
    pub(super) fn read(keys: &mut Object, tokens: Tokens) -> Result<Self> {
        const PREPEND: &str = "tokenizer.ggml.metaspace.prepend_scheme";
        let (encoder, usually_adds_bos) = match tokens.scheme {
            Scheme::SentencePiece => (Encoder::SentencePiece(SentencePiece::read(keys, &tokens)?), true),
            _ if keys.get::<String>(PREPEND)?.is_some_and(|scheme| scheme != "never") => {
                return Err(Error::needs_llama_cpp(format!("BPE with an added space (`{PREPEND}`)")));
            }
            Scheme::Characters => (Encoder::Characters(Merges::read(keys)?), true),
            Scheme::ByteLevel => {
                let encoder = ByteLevel::read(keys)?;
                let adds_bos = encoder.words.adds_bos;
                (Encoder::ByteLevel(encoder), adds_bos)
            }
        };
        let is_whole = |&token: &TokenId| matches!(tokens.kinds[token as usize], Kind::Control | Kind::UserDefined);
        let mut whole_names: Vec<_> = (0..tokens.len() as TokenId).filter(is_whole).collect();
        whole_names.sort_by_key(|&token| Reverse(tokens.names[token as usize].len()));
        let names = whole_names.iter().map(|&token| &tokens.names[token as usize]);
        // A DFA would take a kilobyte for each byte of the names.
        let finder = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(names);
        let finder = finder.map_err(|error| keys.malformed(error))?;
        // No key says this, so llama.cpp goes by the model's name.
        let name = keys.get::<String>("general.name")?.unwrap_or_default().to_lowercase();
        // Early files of Gemma 4 wrongly say that it has no BOS.
        let adds_bos =
            keys.flag("tokenizer.ggml.add_bos_token", usually_adds_bos)? || tokens.scheme == Scheme::Characters;
        let adds_eos = keys.flag("tokenizer.ggml.add_eos_token", false)?;
        Ok(Self {
            encoder,
            whole_names,
            finder,
            swallows_spaces: name.contains("phi-3") || name.contains("phi3"),
            added_first: tokens.bos.filter(|_| adds_bos),
            added_last: tokens.eos.filter(|_| adds_eos),
            tokens,
        })
    }

    /// Cuts out those tokens written by name that are `wanted`. Where two overlap, the longer wins.
    fn fragments<'a>(&self, text: &'a str, wanted: impl Fn(TokenId) -> bool) -> Vec<Fragment<'a>> {
        let mut fragments = vec![Fragment::Text(text)];
        let present: BTreeSet<_> = self.finder.find_overlapping_iter(text).map(|found| found.pattern()).collect();
        for token in present.into_iter().map(|place| self.whole_names[place]).filter(|&token| wanted(token)) {
            let name = self.tokens.names[token as usize].as_str();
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
    fn split(&self, text: &str, wanted: impl Fn(TokenId) -> bool, continues: bool) -> Result<Vec<TokenId>> {
        let mut out = Vec::new();
        for fragment in self.fragments(text, wanted) {
            match (fragment, &self.encoder) {
                (Fragment::Token(token), _) => out.push(token),
                (Fragment::Text(""), _) => {}
                (Fragment::Text(text), Encoder::ByteLevel(encoder)) => encoder.encode(&self.tokens, text, &mut out),
                (Fragment::Text(text), Encoder::Characters(merges)) => {
                    characters::encode(merges, &self.tokens, text, &mut out)?;
                }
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
        let tokens = self.split(text, |_| true, false)?;
        let [first, last] = [self.added_first, self.added_last].map(|token| token.filter(|_| add_special_tokens));
        Ok(first.into_iter().chain(tokens).chain(last).collect())
    }

    fn continuation(&self, text: &str) -> Option<Vec<TokenId>> {
        self.split(text, |token| self.tokens.kinds[token as usize] != Kind::Control, true).ok()
    }

    fn plain(&self, text: &str, markers: &Markers) -> Option<Vec<TokenId>> {
        self.split(text, |token| !markers.contains(token), true).ok()
    }

    fn added_tokens(&self) -> Vec<TokenId> {
        let mut tokens = self.whole_names.clone();
        tokens.sort_unstable();
        tokens
    }

    fn chat_bos(&self) -> Option<TokenId> {
        self.added_first
    }

    fn fill_parts(&self) -> Option<[TokenId; 3]> {
        let [prefix, suffix, middle] = self.tokens.fill;
        Some([prefix?, suffix?, middle?])
    }

    fn token(&self, name: &str) -> Option<TokenId> {
        self.tokens.id(name)
    }

    fn strips_first_space(&self) -> bool {
        matches!(&self.encoder, Encoder::SentencePiece(encoder) if encoder.adds_space)
    }
}
