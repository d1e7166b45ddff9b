//! A grammar that holds only once a marker has been generated.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use decode_core::{Constraint, ConstraintStatus, TokenId, TokenMask};

use crate::{Grammar, Result};

/// Free text up to a marker, and then a [`Grammar`]. Made by [`Grammar::after`].
///
/// It is unmet until the marker has come, so no end token is allowed before that.
#[derive(Clone)]
pub struct GrammarAfter {
    grammar: Grammar,
    marker: Arc<Marker>,
    /// How many of the marker's bytes the text ends with. Once that is all of them, the grammar holds.
    matched: usize,
}

struct Marker {
    text: Vec<u8>,
    /// For each length of a partial match, the longest shorter one that ends at the same place (Knuth-Morris-Pratt).
    fallback: Vec<usize>,
    /// By length of partial match, the tokens that would finish the marker and go on to break the grammar.
    banned: Mutex<HashMap<usize, Vec<TokenId>>>,
}

impl Marker {
    fn new(text: &str) -> Self {
        let mut marker = Self { text: text.into(), fallback: vec![0, 0], banned: Mutex::default() };
        let mut matched = 0;
        for byte in text.bytes().skip(1) {
            matched = marker.extend(matched, byte);
            marker.fallback.push(matched);
        }
        marker
    }

    fn extend(&self, mut matched: usize, byte: u8) -> usize {
        while matched > 0 && self.text[matched] != byte {
            matched = self.fallback[matched];
        }
        matched + usize::from(self.text[matched] == byte)
    }

    /// Reads `bytes` up to the marker's end. Returns the match so far, and the bytes that are left.
    fn read<'a>(&self, mut matched: usize, mut bytes: &'a [u8]) -> (usize, &'a [u8]) {
        while matched < self.text.len()
            && let [byte, rest @ ..] = bytes
        {
            (matched, bytes) = (self.extend(matched, *byte), rest);
        }
        (matched, bytes)
    }

    fn contains(&self, name: &[u8]) -> bool {
        !name.is_empty() && self.text.windows(name.len()).any(|window| window == name)
    }
}

impl GrammarAfter {
    pub(crate) fn new(grammar: Grammar, marker: &str) -> Self {
        Self { grammar, marker: Arc::new(Marker::new(marker)), matched: 0 }
    }

    /// Begins the grammar at once if `prompt` ends with the marker, apart from white space. A chat template writes
    /// `</think>` there when thinking is off, and the model will not write it again.
    ///
    /// A marker earlier in the prompt does not count, and nor does one that is only white space.
    #[must_use]
    pub fn prompted(mut self, prompt: &[TokenId]) -> Self {
        let (vocabulary, marker) = (self.grammar.tokens().vocabulary(), self.marker.text.trim_ascii_end());
        let backwards = prompt.iter().rev().flat_map(|&token| vocabulary.bytes(token).iter().rev());
        let end = backwards.skip_while(|byte| byte.is_ascii_whitespace()).take(marker.len());
        if !marker.is_empty() && end.eq(marker.iter().rev()) && self.ends_whole(prompt) {
            self.matched = self.marker.text.len();
        }
        self
    }

    /// False if the prompt's last word is a special token that the marker does not name, as `>` does not.
    fn ends_whole(&self, prompt: &[TokenId]) -> bool {
        let vocabulary = self.grammar.tokens().vocabulary();
        let last = prompt.iter().rfind(|&&token| !vocabulary.bytes(token).trim_ascii().is_empty());
        last.is_some_and(|&token| !vocabulary.is_special(token) || self.marker.contains(vocabulary.bytes(token)))
    }

    fn has_begun(&self) -> bool {
        self.matched == self.marker.text.len()
    }

    /// The match after `token`, and its text past the marker's end.
    fn read(&self, token: TokenId) -> (usize, &[u8]) {
        let vocabulary = self.grammar.tokens().vocabulary();
        let bytes = vocabulary.bytes(token);
        if !vocabulary.is_special(token) {
            self.marker.read(self.matched, bytes)
        } else if self.marker.contains(bytes) {
            (self.marker.read(self.matched, bytes).0, &[])
        } else {
            // Text leaves a special token out, so a marker of ">" does not end in its name.
            (self.matched, &[])
        }
    }

    fn banned_tokens(&self) -> Result<Vec<TokenId>> {
        let (mut grammar, mut banned) = (self.grammar.clone(), Vec::new());
        for token in 0..self.grammar.tokens().vocab_size() as TokenId {
            let (_, overrun) = self.read(token);
            if !overrun.is_empty() && grammar.spelling(overrun)?.is_none() {
                banned.push(token);
            }
        }
        Ok(banned)
    }
}

impl Constraint for GrammarAfter {
    fn allowed(&mut self, mask: &mut TokenMask) -> decode_core::Result<()> {
        if self.has_begun() {
            return self.grammar.allowed(mask);
        }
        let mut known = self.marker.banned.lock().unwrap_or_else(PoisonError::into_inner);
        let banned = match known.entry(self.matched) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.banned_tokens()?),
        };
        mask.allow_all();
        for &token in banned.iter() {
            mask.set(token, false);
        }
        Ok(())
    }

    fn forced(&mut self, out: &mut Vec<TokenId>) -> decode_core::Result<()> {
        if self.has_begun() { self.grammar.forced(out) } else { Ok(()) }
    }

    fn advance(&mut self, token: TokenId) -> decode_core::Result<()> {
        if self.has_begun() {
            return self.grammar.advance(token);
        }
        let (matched, overrun) = self.read(token);
        let overrun = overrun.to_vec();
        self.matched = matched;
        Ok(self.grammar.skip(&overrun)?)
    }

    fn status(&mut self) -> decode_core::Result<ConstraintStatus> {
        if self.has_begun() { self.grammar.status() } else { Ok(ConstraintStatus::Unmet) }
    }

    fn judges_text(&self) -> bool {
        true
    }

    fn fork(&mut self) -> decode_core::Result<Box<dyn Constraint>> {
        Ok(Box::new(self.clone()))
    }
}

impl fmt::Debug for GrammarAfter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GrammarAfter")
            .field("marker", &String::from_utf8_lossy(&self.marker.text))
            .field("matched", &self.matched)
            .field("grammar", &self.grammar)
            .finish()
    }
}
