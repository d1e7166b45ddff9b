use std::fmt;

use decode_core::{Draft, DraftLimits, Drafter, History, TokenId};

use crate::request::Request;
use crate::search::Search;
use crate::{DraftCache, Result};

/// Drafts for one request at a time, from its own text and from a [`DraftCache`].
///
/// Other requests see the text only after [`finish`](Drafter::finish). A drafter that is dropped or started again
/// leaves nothing in the cache. A clone goes on independently.
#[derive(Clone)]
pub struct NgramDrafter {
    cache: DraftCache,
    request: Request,
    search: Search,
}

impl NgramDrafter {
    pub(crate) fn new(cache: DraftCache) -> Self {
        Self { cache, request: Request::new(), search: Search::default() }
    }

    /// Indexes what is new in `history`. Drafting does so itself; call this to move the work elsewhere.
    ///
    /// A history that is shorter than the last, or differs where that one ended, starts a new request.
    pub fn catch_up(&mut self, history: History<'_>) -> Result<()> {
        self.request.catch_up(history)
    }
}

impl Drafter for NgramDrafter {
    fn start(&mut self, prompt: &[TokenId]) -> decode_core::Result<()> {
        self.request.clear();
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
        let (sources, cursor) = self.request.locate(self.cache.stored(&store));
        self.search.grow(sources, cursor, limits, draft);
        Ok(())
    }

    fn finish(&mut self, history: History<'_>) -> decode_core::Result<()> {
        self.cache.insert_history(history);
        self.request.clear();
        Ok(())
    }
}

impl fmt::Debug for NgramDrafter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NgramDrafter").field("cache", &self.cache).finish_non_exhaustive()
    }
}
