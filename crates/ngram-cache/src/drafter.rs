use std::fmt;

use decode_core::{Draft, DraftLimits, Drafter, History, TokenId};

use crate::index::{Index, MAX_MATCH, Match, StateId};
use crate::search::{Cursor, RequestCursor, RequestText, Search, Sources};
use crate::store::Store;
use crate::{DraftCache, Error, Result};

/// Keeps the offsets of a request's index within 32 bits.
const MAX_REQUEST_TOKENS: usize = 1 << 27;
/// Room made at the start for the answer, so that drafting does not allocate.
const ANSWER_TOKENS: usize = 4096;

/// Drafts for one request at a time, from its own text and from a [`DraftCache`].
///
/// Other requests see the text only after [`finish`](Drafter::finish). A drafter that is dropped or started again
/// leaves nothing in the cache. A clone goes on independently.
#[derive(Clone)]
pub struct NgramDrafter {
    cache: DraftCache,
    tokens: Vec<TokenId>,
    index: Index,
    tip: StateId,
    cursor: RequestCursor,
    stored: Option<StoredMatch>,
    search: Search,
}

/// The match in the cache of the request's first `tokens`, when the cache had taken `appended`.
#[derive(Clone, Copy)]
struct StoredMatch {
    at: Match,
    tokens: usize,
    appended: u64,
}

impl NgramDrafter {
    pub(crate) fn new(cache: DraftCache) -> Self {
        let mut index = Index::default();
        let tip = index.add_root();
        let cursor = RequestCursor::new(tip);
        Self { cache, tokens: Vec::new(), index, tip, cursor, stored: None, search: Search::default() }
    }

    /// Indexes what is new in `history`. Drafting does so itself; call this to move the work elsewhere.
    ///
    /// A history that is shorter than the last, or differs where that one ended, starts a new request.
    pub fn catch_up(&mut self, history: History<'_>) -> Result<()> {
        let tokens = history.tokens();
        if tokens.len() > MAX_REQUEST_TOKENS {
            return Err(Error::RequestTooLong { tokens: tokens.len(), limit: MAX_REQUEST_TOKENS });
        }
        let end = self.tokens.len().saturating_sub(MAX_MATCH)..self.tokens.len();
        if tokens.get(end.clone()) != Some(&self.tokens[end]) {
            self.forget();
        }
        if self.tokens.is_empty() {
            self.tokens.reserve(tokens.len() + ANSWER_TOKENS);
            self.index.reserve(tokens.len() + ANSWER_TOKENS);
        }
        for (position, &token) in tokens.iter().enumerate().skip(self.tokens.len()) {
            let generated = position >= history.prompt().len();
            self.tip = self.index.append(self.tip, token, generated);
            self.tokens.push(token);
            let text = RequestText { tokens: &self.tokens, index: &self.index };
            self.cursor = self.cursor.moved(text, token, self.index.repeat(self.tip), generated);
        }
        Ok(())
    }

    fn forget(&mut self) {
        self.tokens.clear();
        self.index.clear();
        self.tip = self.index.add_root();
        self.cursor = RequestCursor::new(self.tip);
        self.stored = None;
    }

    /// Carries the last match forward if the cache has not changed, and otherwise looks the context up again.
    fn stored_match(&self, store: &Store) -> Option<Match> {
        match self.stored {
            Some(last) if last.appended == store.appended() && self.tokens.len() - last.tokens < MAX_MATCH => {
                Some(self.tokens[last.tokens..].iter().fold(last.at, |at, &token| store.index().advance(at, token)))
            }
            _ => self.cache.find(store, &self.tokens),
        }
    }
}

#[cfg(test)]
impl NgramDrafter {
    /// Shows `inspect` what a draft for `history` would start from.
    pub(crate) fn inspect(&mut self, history: History<'_>, inspect: impl FnOnce(Sources<'_>, Cursor)) {
        self.catch_up(history).unwrap();
        let store = self.cache.read();
        let request = Some(RequestText { tokens: &self.tokens, index: &self.index });
        let cursor = Cursor { request: Some(self.cursor), stored: self.stored_match(&store) };
        inspect(Sources { request, stored: store.index() }, cursor);
    }
}

impl Drafter for NgramDrafter {
    fn start(&mut self, prompt: &[TokenId]) -> decode_core::Result<()> {
        self.forget();
        Ok(self.catch_up(History::new(prompt, prompt.len()))?)
    }

    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> decode_core::Result<()> {
        self.catch_up(history)?;
        let Some(&root) = history.tokens().last() else {
            *draft = Draft::default();
            return Ok(());
        };
        draft.reset(root);
        let store = self.cache.read();
        let stored = self.stored_match(&store);
        self.stored = stored.map(|at| StoredMatch { at, tokens: self.tokens.len(), appended: store.appended() });
        let request = Some(RequestText { tokens: &self.tokens, index: &self.index });
        let sources = Sources { request, stored: store.index() };
        self.search.grow(sources, Cursor { request: Some(self.cursor), stored }, limits, draft);
        Ok(())
    }

    fn finish(&mut self, history: History<'_>) -> decode_core::Result<()> {
        self.cache.insert_history(history);
        self.forget();
        Ok(())
    }
}

impl fmt::Debug for NgramDrafter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("NgramDrafter");
        fields.field("cache", &self.cache).field("tokens", &self.tokens.len()).finish_non_exhaustive()
    }
}
