//! A [`Vocabulary`] as llguidance sees it.

use std::sync::Arc;

use decode_core::{TokenId, Vocabulary};
use llguidance::toktrie::{INVALID_TOKEN, TokRxInfo, TokTrie, TokenizerEnv};

/// In the trie, this byte begins a special token's name. It is never part of UTF-8.
pub(crate) const MARKER: u8 = TokTrie::SPECIAL_TOKEN_MARKER;

/// The most forced bytes to tokenize when only their first token is wanted.
pub(crate) const LOOKAHEAD: usize = 256;

pub(crate) struct Tokens {
    vocabulary: Arc<dyn Vocabulary>,
    trie: TokTrie,
    special: Vec<TokenId>,
}

impl Tokens {
    pub(crate) fn new(vocabulary: Arc<dyn Vocabulary>) -> Self {
        let ids = 0..vocabulary.vocab_size() as TokenId;
        let spelling = |token| match vocabulary.bytes(token) {
            name if vocabulary.is_special(token) => [&[MARKER], name].concat(),
            bytes if bytes.contains(&MARKER) => Vec::new(),
            bytes => bytes.to_vec(),
        };
        // llguidance panics over an unknown special token unless the trie has one, so a spare id is made one.
        let words: Vec<_> = ids.clone().map(spelling).chain([vec![MARKER; 2]]).collect();
        // The parser is told of no end token: they belong to the stop rules, and differ between requests.
        let trie = TokTrie::from(&TokRxInfo::new(ids.end + 1, INVALID_TOKEN), &words);
        let special = ids.filter(|&token| vocabulary.is_special(token)).collect();
        Self { vocabulary, trie, special }
    }

    pub(crate) fn vocab_size(&self) -> usize {
        self.vocabulary.vocab_size()
    }

    pub(crate) fn special(&self) -> &[TokenId] {
        &self.special
    }

    pub(crate) fn vocabulary(&self) -> &dyn Vocabulary {
        &*self.vocabulary
    }

    /// The token that the tokenizer would begin `text` with. A faulty tokenizer may give any.
    pub(crate) fn first_of(&self, text: &[u8]) -> Option<TokenId> {
        self.tokenize_bytes(&text[..text.len().min(LOOKAHEAD)]).first().copied()
    }

    /// The tokens that a grammar forces for `text` when nothing follows it. `None` if no token begins some part of it.
    pub(crate) fn spell(&self, mut text: &[u8]) -> Option<Vec<TokenId>> {
        let mut tokens = Vec::new();
        while !text.is_empty() {
            let begins_text = |&token: &TokenId| {
                let bytes = self.vocabulary.bytes(token);
                !self.vocabulary.is_special(token) && !bytes.is_empty() && text.starts_with(bytes)
            };
            let longest = || self.trie.all_prefixes(text).pop().filter(begins_text);
            let token = self.first_of(text).filter(begins_text).or_else(longest)?;
            text = &text[self.vocabulary.bytes(token).len()..];
            tokens.push(token);
        }
        Some(tokens)
    }

    /// Whether some token that begins with `text` and is longer passes `test`.
    pub(crate) fn any_longer(&self, text: &[u8], test: impl Fn(TokenId) -> bool) -> bool {
        let start = self.trie.child_at_bytes(self.trie.root(), text);
        let mut below: Vec<_> = start.into_iter().flat_map(|node| self.trie.node_children(node)).collect();
        while let Some(node) = below.pop() {
            if node.token_id().is_some_and(&test) {
                return true;
            }
            below.extend(self.trie.node_children(node));
        }
        false
    }
}

impl TokenizerEnv for Tokens {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    /// The tokenizer's own split where it has one, and otherwise the longest token at each point.
    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<TokenId> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            self.vocabulary.tokenize(text).unwrap_or_else(|| self.trie.greedy_tokenize(text.as_bytes()))
        })
    }

    /// llguidance would force its split unchecked, even where the vocabulary lacks a byte. `Grammar` forces instead.
    fn tokenize_is_canonical(&self) -> bool {
        false
    }
}
