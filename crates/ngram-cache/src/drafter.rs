use std::fmt;

use decode_core::{Draft, DraftLimits, Drafter, History, TokenId};

use crate::grow::{Grower, reset_to_root};
use crate::request::IndexedRequest;
use crate::search::{Cursor, NgramGuesser, Tally};
use crate::{DraftCache, Result};

/// Drafts for one request at a time, from its own text and from a [`DraftCache`].
///
/// Other requests see the text only after [`finish`](Drafter::finish). A drafter that is dropped or started again
/// leaves nothing in the cache. A clone goes on independently.
#[derive(Clone)]
pub struct NgramDrafter {
    cache: DraftCache,
    request: IndexedRequest,
    grower: Grower<Cursor>,
    tally: Tally,
}

impl NgramDrafter {
    pub(crate) fn new(cache: DraftCache) -> Self {
        Self { cache, request: IndexedRequest::new(), grower: Grower::default(), tally: Tally::default() }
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
        reset_to_root(draft, history.tokens());
        self.draft_below(history, limits, draft)
    }

    fn draft_below(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> decode_core::Result<()> {
        self.catch_up(history)?;
        let store = self.cache.read();
        let (sources, cursor) = self.request.locate(self.cache.stored(&store));
        self.grower.grow(NgramGuesser { sources, tally: &mut self.tally }, cursor, limits, draft);
        Ok(())
    }

    fn draft_below_guesses(
        &mut self,
        history: History<'_>,
        limits: DraftLimits,
        draft: &mut Draft,
    ) -> decode_core::Result<()> {
        self.draft_below(history, limits, draft)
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
