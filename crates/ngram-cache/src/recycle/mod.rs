//! Drafts from n-grams together with what the model has predicted before.
//!
//! Every node of a verified draft, accepted or not, comes with a row of logits. A [`Lesson`] keeps each row's best few
//! tokens, which are blended into running means under several [`context`]s: in a [`table`] that the scope shares, and
//! in the request's own [`Notes`]. To draft, the tokens that those means and the n-grams name become [`candidates`],
//! and the [`ranker`] gives each its chance.

pub(crate) mod candidates;
mod context;
mod lesson;
mod notes;
pub(crate) mod ranker;
pub(crate) mod table;
#[rustfmt::skip]
mod weights;

use std::fmt;

use candidates::{Place, RecyclingGuesser, Scratch};
use context::{SHARED_PATTERNS, Tail};
use decode_core::row::Peaks;
use decode_core::{Draft, DraftLimits, Drafter, Error, History, Result, RowQuery, TokenId, TokenTree, Verified};
use lesson::{Lesson, predict};
use notes::Notes;

use crate::DraftCache;
use crate::grow::{Grower, reset_to_root};
use crate::request::IndexedRequest;

/// Drafts for one request at a time, from n-grams and from the model's own earlier predictions.
///
/// It is used as an [`NgramDrafter`](crate::NgramDrafter) is, and must also be shown each verified draft: by
/// [`observe`](Drafter::observe) with its rows, or by [`learn`](Self::learn) with each row's best tokens. Rows
/// [on a device](decode_core::Rows::is_on_device) are asked only for those. The scope's other requests can draw on the
/// predictions at once, and on the text after [`finish`](Drafter::finish).
#[derive(Clone)]
pub struct RecyclingDrafter {
    cache: DraftCache,
    request: IndexedRequest,
    notes: Notes,
    grower: Grower<Place>,
    scratch: Scratch,
    lesson: Lesson,
    peaks: Peaks,
    best: Vec<(TokenId, f32)>,
}

impl RecyclingDrafter {
    /// How many of a row's best tokens it can use.
    pub const TOKENS_PER_ROW: usize = table::KEPT;

    pub(crate) fn new(cache: DraftCache) -> Self {
        Self {
            cache,
            request: IndexedRequest::new(),
            notes: Notes::new(),
            grower: Grower::default(),
            scratch: Scratch::new(),
            lesson: Lesson::default(),
            peaks: Peaks::default(),
            best: Vec::new(),
        }
    }

    /// Learns from the last draft, for an engine that finds each row's best tokens on its device.
    ///
    /// `tree` is what was evaluated, and `accepted` are its accepted nodes without the root. `best[node]` lists the
    /// best [`TOKENS_PER_ROW`](Self::TOKENS_PER_ROW) tokens after that node, or fewer, in any order, with their logits
    /// or log-probabilities. NaN, minus infinity and ids from `vocab_size` on are skipped, and so is a row with plus
    /// infinity. It fails unless there is one list for each node, the root included.
    pub fn learn(
        &mut self,
        tree: &TokenTree,
        accepted: &[usize],
        best: &[impl AsRef<[(TokenId, f32)]>],
        vocab_size: usize,
    ) -> Result<()> {
        let root = self.begin_lesson(tree, best.len())?;
        for listed in best {
            self.lesson.push(tree, root, accepted, predict(listed.as_ref(), vocab_size));
        }
        self.take_lesson();
        Ok(())
    }

    /// Returns the text up to and with the tree's root.
    fn begin_lesson(&mut self, tree: &TokenTree, rows: usize) -> Result<Tail> {
        if rows != tree.len() {
            return Err(Error::RowCount { expected: tree.len(), actual: rows });
        }
        self.lesson.clear();
        let (text, root) = (self.request.tokens(), &tree.tokens()[..tree.len().min(1)]);
        // Another drafter may have made this tree, after text that this one has not seen.
        Ok(Tail::of(if text.ends_with(root) { text } else { root }))
    }

    fn take_lesson(&mut self) {
        self.notes.learn(&self.lesson);
        let (scope, mut shared) = (self.cache.scope_number(), self.cache.write_predictions());
        for row in self.lesson.in_learning_order() {
            for pattern in SHARED_PATTERNS {
                shared.learn(pattern.key(scope, row.tail), &row.prediction, pattern.memory);
            }
        }
    }

    /// Catches up with `history`, and calls `work` with a guesser and the place at the end of it.
    pub(crate) fn with_guesser(
        &mut self,
        history: History<'_>,
        work: impl FnOnce(RecyclingGuesser<'_>, Place, &mut Grower<Place>),
    ) -> Result<()> {
        if !self.request.is_continued_by(history) {
            self.clear();
        }
        self.request.catch_up(history)?;
        self.notes.read(history.tokens());
        let (store, shared) = (self.cache.read(), self.cache.read_predictions());
        let (sources, cursor) = self.request.locate(self.cache.stored(&store));
        let (scope, notes, scratch) = (self.cache.scope_number(), &self.notes, &mut self.scratch);
        let place = Place { cursor, tail: Tail::of(history.tokens()), depth: 0 };
        work(RecyclingGuesser { sources, shared: &shared, scope, notes, scratch }, place, &mut self.grower);
        Ok(())
    }

    fn clear(&mut self) {
        self.request.clear();
        self.notes.clear();
    }
}

impl Drafter for RecyclingDrafter {
    fn start(&mut self, prompt: &[TokenId]) -> Result<()> {
        self.clear();
        Ok(self.request.catch_up(History::new(prompt, prompt.len()))?)
    }

    fn draft(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        reset_to_root(draft, history.tokens());
        self.draft_below(history, limits, draft)
    }

    fn draft_below(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        self.with_guesser(history, |guesser, root, grower| grower.grow(guesser, root, limits, draft))
    }

    fn draft_below_guesses(&mut self, history: History<'_>, limits: DraftLimits, draft: &mut Draft) -> Result<()> {
        self.draft_below(history, limits, draft)
    }

    fn observe(&mut self, Verified { tree, accepted, rows, .. }: Verified<'_>) -> Result<()> {
        let root = self.begin_lesson(tree, rows.count())?;
        if rows.is_on_device() {
            let queries: Vec<_> = (0..tree.len()).map(|node| RowQuery::new(node, Self::TOKENS_PER_ROW)).collect();
            for best in rows.best(&queries)?.iter().take(tree.len()) {
                self.lesson.push(tree, root, accepted, predict(best.tokens(), best.vocab_size()));
            }
        } else {
            for node in 0..tree.len() {
                let row = rows.row(node)?;
                self.peaks.scan(row).top_k(Self::TOKENS_PER_ROW, &mut self.best);
                self.lesson.push(tree, root, accepted, predict(&self.best, row.len()));
            }
        }
        self.take_lesson();
        Ok(())
    }

    fn finish(&mut self, history: History<'_>) -> Result<()> {
        self.cache.insert_history(history);
        self.clear();
        Ok(())
    }
}

impl fmt::Debug for RecyclingDrafter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecyclingDrafter").field("cache", &self.cache).finish_non_exhaustive()
    }
}
