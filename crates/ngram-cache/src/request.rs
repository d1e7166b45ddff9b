//! The running request: its own index, and where its end stands in both texts.

use decode_core::{History, TokenId};

use crate::index::{Index, MAX_MATCH, Match, Sighting, StateId};
use crate::search::{Cursor, RequestCursor, RequestText, Sources, StoredText};
use crate::{Error, Result};

/// Keeps the offsets of a request's index within 32 bits.
const MAX_TOKENS: usize = 1 << 27;
/// Room made at the start for the answer, so that drafting does not allocate.
const ANSWER_TOKENS: usize = 4096;

#[derive(Clone)]
pub(crate) struct IndexedRequest {
    tokens: Vec<TokenId>,
    index: Index,
    tip: StateId,
    cursor: RequestCursor,
    stored: Option<StoredMatch>,
}

/// The match of the request's first `tokens` in one version of the stored text.
#[derive(Clone, Copy)]
struct StoredMatch {
    at: Match,
    tokens: usize,
    version: u64,
}

impl IndexedRequest {
    pub(crate) fn new() -> Self {
        let mut index = Index::default();
        let tip = index.add_root();
        Self { tokens: Vec::new(), index, tip, cursor: RequestCursor::new(tip), stored: None }
    }

    /// Keeps the storage.
    pub(crate) fn clear(&mut self) {
        self.tokens.clear();
        self.index.clear();
        self.tip = self.index.add_root();
        self.cursor = RequestCursor::new(self.tip);
        self.stored = None;
    }

    pub(crate) fn tokens(&self) -> &[TokenId] {
        &self.tokens
    }

    /// Whether `history` is this request's, going by the last tokens that are known of it.
    pub(crate) fn is_continued_by(&self, history: History<'_>) -> bool {
        let end = self.tokens.len().saturating_sub(MAX_MATCH)..self.tokens.len();
        history.tokens().get(end.clone()) == Some(&self.tokens[end])
    }

    pub(crate) fn catch_up(&mut self, history: History<'_>) -> Result<()> {
        let tokens = history.tokens();
        if tokens.len() > MAX_TOKENS {
            return Err(Error::RequestTooLong { tokens: tokens.len(), limit: MAX_TOKENS });
        }
        if !self.is_continued_by(history) {
            self.clear();
        }
        if self.tokens.is_empty() {
            self.tokens.reserve(tokens.len() + ANSWER_TOKENS);
            self.index.reserve(tokens.len() + ANSWER_TOKENS);
        }
        for (place, &token) in tokens.iter().enumerate().skip(self.tokens.len()) {
            let generated = place >= history.prompt().len();
            self.tip = self.index.append(self.tip, Sighting { token, place: place as u32, generated });
            self.tokens.push(token);
            self.cursor = self.cursor.moved(self.text(), token, self.index.longest_repeat(self.tip), generated);
        }
        Ok(())
    }

    /// The texts to draft from, and where the request's end stands in each.
    pub(crate) fn locate<'a>(&'a mut self, stored: Option<StoredText<'a>>) -> (Sources<'a>, Cursor) {
        let (tokens, last) = (self.tokens.len(), self.stored);
        self.stored = stored.map(|text| {
            let at = match last.filter(|last| last.version == text.version && tokens - last.tokens < MAX_MATCH) {
                Some(last) => text.advance(last.at, &self.tokens[last.tokens..]),
                None => text.find(&self.tokens),
            };
            StoredMatch { at, tokens, version: text.version }
        });
        let cursor = Cursor { request: Some(self.cursor), stored: self.stored.map(|found| found.at) };
        (Sources { request: Some(self.text()), stored }, cursor)
    }

    fn text(&self) -> RequestText<'_> {
        RequestText { tokens: &self.tokens, index: &self.index }
    }
}
