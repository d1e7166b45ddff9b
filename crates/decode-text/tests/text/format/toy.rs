//! A small tokenizer with a chat template for each kind of format. The engine's tests and the fuzzer use it too.

#![allow(dead_code, reason = "each user needs a part")]

use std::sync::Arc;

use decode_core::{TokenId, TokenTable, Vocabulary};
use decode_text::{ChatTemplate, Encoder, Result};

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../data/formats/", $name, ".jinja")))),*] };
}

pub(crate) const TEMPLATES: [(&str, &str); 11] = templates![
    "json",
    "list",
    "numbered",
    "bare",
    "tags",
    "typed",
    "python",
    "unescaped",
    "quotes",
    "channels",
    "recipients"
];

pub(crate) const END: TokenId = 256;

/// These two are always special tokens.
const FRAME: [&str; 2] = ["<|eos|>", "<|turn|>"];

const MARKERS: &str = r#"<think> </think> <call> </call> [CALLS] <|calls|> <|call|> <|input|> <|called|> <|done|>
    </input> <key> </key> </value> <|aside|> <|back|> <|"|> <|channel|> <|message|> <|constrain|>"#;

/// Most of these reach across the end of a value or of a marker, as a real vocabulary's do.
const PIECES: [&str; 16] = [
    "\"}}\n", "\"}", "}}", "\", \"", "\": \"", "{\"", ">\n", ">\n\n", "\n\n", "\n</", "><", "')", "|>{", "name", "rue",
    "é",
];

/// What the markers of reasoning and of calls are in the vocabulary.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MarkersAre {
    Text,
    Added,
    Special,
}

pub(crate) const ALL_WAYS: [MarkersAre; 3] = [MarkersAre::Text, MarkersAre::Added, MarkersAre::Special];

pub(crate) struct Toy {
    table: TokenTable,
    added: Vec<TokenId>,
    template: ChatTemplate,
}

pub(crate) fn template(name: &str) -> &'static str {
    TEMPLATES.iter().find(|(known, _)| *known == name).expect("there is such a template").1
}

impl Toy {
    pub(crate) fn new(template: &str, markers: MarkersAre) -> Arc<Self> {
        Self::with_markers(ChatTemplate::new(template), MARKERS, markers)
    }

    pub(crate) fn with_markers(template: ChatTemplate, names: &str, markers: MarkersAre) -> Arc<Self> {
        let mut table: TokenTable = (0..=255).map(|byte| [byte]).collect();
        FRAME.iter().for_each(|name| table.push_special(name));
        for name in names.split_whitespace() {
            match markers {
                MarkersAre::Text => {}
                MarkersAre::Added => table.push(name),
                MarkersAre::Special => table.push_special(name),
            }
        }
        let added = (END..table.vocab_size() as TokenId).collect();
        PIECES.iter().for_each(|piece| table.push(piece));
        Arc::new(Self { table, added, template })
    }

    /// The tokens that `text` begins with. If it begins with an added token, that is the only one.
    pub(crate) fn first_tokens(&self, text: &[u8]) -> Vec<TokenId> {
        let begins_it = |token: &TokenId| text.starts_with(self.bytes(*token));
        match self.added.iter().copied().find(begins_it) {
            Some(token) => vec![token],
            None => self.plain_tokens(text),
        }
    }

    /// Those that are not added, and do not reach into one that is.
    fn plain_tokens(&self, text: &[u8]) -> Vec<TokenId> {
        let is_added_at = |place: usize| self.added.iter().any(|&token| text[place..].starts_with(self.bytes(token)));
        let fits =
            |token: &TokenId| text.starts_with(self.bytes(*token)) && !(1..self.bytes(*token).len()).any(is_added_at);
        let pieces = END + self.added.len() as TokenId..self.vocab_size() as TokenId;
        text.first().map(|&byte| TokenId::from(byte)).into_iter().chain(pieces.filter(fits)).collect()
    }

    fn longest_first(&self, text: &str, options: impl Fn(&[u8]) -> Vec<TokenId>) -> Vec<TokenId> {
        let (mut tokens, mut rest) = (Vec::new(), text.as_bytes());
        while let Some(token) = options(rest).into_iter().max_by_key(|&token| self.bytes(token).len()) {
            tokens.push(token);
            rest = &rest[self.bytes(token).len()..];
        }
        tokens
    }
}

impl Vocabulary for Toy {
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
        Some(self.longest_first(text, |text| self.plain_tokens(text)))
    }
}

impl Encoder for Toy {
    fn encode(&self, text: &str) -> Result<Vec<TokenId>> {
        Ok(self.longest_first(text, |text| self.first_tokens(text)))
    }

    fn added_tokens(&self) -> Vec<TokenId> {
        self.added.clone()
    }

    fn chat_template(&self) -> Option<&ChatTemplate> {
        Some(&self.template)
    }
}
