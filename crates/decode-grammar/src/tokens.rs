//! A [`Vocabulary`] as llguidance sees it.

use std::sync::Arc;

use decode_core::{TokenId, Vocabulary};
use llguidance::toktrie::{INVALID_TOKEN, TokRxInfo, TokTrie, TokenizerEnv};

/// In the trie, this byte begins a special token's name. It is never part of UTF-8.
pub(crate) const MARKER: u8 = TokTrie::SPECIAL_TOKEN_MARKER;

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
