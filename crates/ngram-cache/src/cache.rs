use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

use decode_core::{Draft, DraftLimits, History, TokenId};
use twox_hash::XxHash64;

use crate::error::check_range;
use crate::grow::{Grower, reset_to_root};
use crate::novel::novel_parts;
use crate::recycle::table::Table;
use crate::search::{Cursor, NgramGuesser, Sources, StoredText, Tally};
use crate::store::{Store, Text};
use crate::{NgramDrafter, RecyclingDrafter, Result};

/// Room for some two million tokens, at no cost until they come.
const DEFAULT_MAX_BYTES: usize = 256_000_000;
/// Room for the rows of about a hundred answers.
const DEFAULT_PREDICTION_BYTES: usize = 8 << 20;
/// Less would not hold the text of one short request.
const MIN_BYTES: usize = 16 * 1024;
/// Keeps every count and offset within 32 bits.
const MAX_BYTES: usize = if usize::BITS > 32 { (16_u64 << 30) as usize } else { usize::MAX };
/// Drafts wait for at most this many tokens of an insertion.
const TOKENS_PER_LOCK: usize = 256;
const POISONED: &str = "a thread panicked while it changed the cache";

/// The settings of a [`DraftCache`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CacheOptions {
    pub(crate) max_bytes: usize,
    prediction_bytes: usize,
}

impl Default for CacheOptions {
    fn default() -> Self {
        Self { max_bytes: DEFAULT_MAX_BYTES, prediction_bytes: DEFAULT_PREDICTION_BYTES }
    }
}

impl CacheOptions {
    /// Bounds the memory for the text of all scopes together, from 16 KiB to 16 GiB. The default is 256 MB.
    /// Memory is taken as text arrives.
    #[must_use]
    pub fn max_bytes(mut self, max_bytes: usize) -> Self {
        self.max_bytes = max_bytes;
        self
    }

    /// Sets the memory for what [`RecyclingDrafter`]s learn in all scopes together, from 16 KiB to 16 GiB. The default
    /// is 8 MiB, which holds about 80,000 rows. It is taken all at once, when the first row is learned or loaded.
    #[must_use]
    pub fn prediction_bytes(mut self, prediction_bytes: usize) -> Self {
        self.prediction_bytes = prediction_bytes;
        self
    }
}

/// What one scope holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStats {
    /// Sequences that drafts can draw on. The oldest may have lost its start, and a prompt that is partly held
    /// already is stored as its new parts.
    pub sequences: usize,
    /// Their tokens, prompts included.
    pub tokens: usize,
}

/// What all the handles of a cache share.
struct Contents {
    options: CacheOptions,
    store: RwLock<Store>,
    /// Held for a whole insertion, so that sequences do not interleave.
    writer: Mutex<()>,
    predictions: RwLock<Table>,
    saved: Mutex<Saved>,
}

/// How much of the cache came from a file or has gone to one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Saved {
    /// This many of the tokens ever stored.
    pub(crate) tokens: u64,
    /// The predictions from before this epoch.
    pub(crate) epoch: u32,
}

/// A handle to one scope of a bounded store of finished requests. Clones share the store, across threads too.
#[derive(Clone)]
pub struct DraftCache {
    shared: Arc<Contents>,
    scope: u64,
}

impl DraftCache {
    /// The most guesses in a draft, whatever the limits allow.
    pub const MAX_NODES: usize = 1024;

    /// An empty cache. The handle is for scope 0.
    pub fn new(options: CacheOptions) -> Result<Self> {
        check_range("max_bytes", options.max_bytes, MIN_BYTES, MAX_BYTES)?;
        check_range("prediction_bytes", options.prediction_bytes, MIN_BYTES, MAX_BYTES)?;
        let predictions = RwLock::new(Table::new(options.prediction_bytes));
        let store = RwLock::new(Store::new(options.max_bytes - Self::OWN_BYTES));
        let shared = Contents { options, store, writer: Mutex::default(), predictions, saved: Mutex::default() };
        Ok(Self { shared: Arc::new(shared), scope: 0 })
    }

    /// A handle to another scope. Scopes share the memory bound and the file, and never see each other's text.
    #[must_use]
    pub fn scope(&self, scope: u64) -> Self {
        Self { shared: Arc::clone(&self.shared), scope }
    }

    /// A handle to the [`scope`](Self::scope) that `name` stands for, in any process. No name stands for scope 0.
    #[must_use]
    pub fn named_scope(&self, name: &str) -> Self {
        self.scope(XxHash64::oneshot(0, name.as_bytes()).max(1))
    }

    /// A drafter for one request at a time, which also draws on that request's own text.
    pub fn drafter(&self) -> NgramDrafter {
        NgramDrafter::new(self.clone())
    }

    /// Like [`drafter`](Self::drafter), for one that also learns from the model's predictions.
    pub fn recycler(&self) -> RecyclingDrafter {
        RecyclingDrafter::new(self.clone())
    }

    /// Stores a sequence as if a model had written it, for instance to preload a corpus.
    pub fn insert(&self, tokens: &[TokenId]) {
        self.insert_history(History::new(tokens, 0));
    }

    /// Stores a prompt and its answer, as a drafter does when it finishes.
    ///
    /// Long stretches of the prompt that the scope already holds, such as a chat's earlier turns, are not stored again.
    pub fn insert_history(&self, history: History<'_>) {
        let parts = novel_parts(self.stored(&self.read()), history);
        for part in parts {
            let prompt_len = history.prompt().len().saturating_sub(part.start);
            self.insert_text(Text { scope: self.scope, history: History::new(&history.tokens()[part], prompt_len) });
        }
    }

    /// Replaces `draft` with guesses at what follows `context`, from the stored text alone.
    ///
    /// An empty context, or one whose last token has never been followed, gives no guesses.
    pub fn draft(&self, context: &[TokenId], limits: DraftLimits, draft: &mut Draft) {
        thread_local!(static SCRATCH: RefCell<(Grower<Cursor>, Tally)> = RefCell::default());
        reset_to_root(draft, context);
        let store = self.read();
        let sources = Sources { request: None, stored: self.stored(&store) };
        let cursor = Cursor::bare(sources.stored.map(|text| text.find(context)));
        SCRATCH.with_borrow_mut(|(grower, tally)| grower.grow(NgramGuesser { sources, tally }, cursor, limits, draft));
    }

    /// What this handle's scope holds.
    pub fn stats(&self) -> CacheStats {
        let scope = self.read().scope(self.scope);
        scope.map(|scope| CacheStats { sequences: scope.sequences, tokens: scope.tokens }).unwrap_or_default()
    }

    /// The heap that all scopes' text and predictions use, exactly as an allocator counts it. Drafters own theirs.
    pub fn bytes(&self) -> usize {
        let text = self.read().bytes();
        Self::OWN_BYTES + text + self.read_predictions().bytes()
    }

    /// The `Arc`'s allocation: two counts and the value.
    const OWN_BYTES: usize = 2 * size_of::<usize>() + size_of::<Contents>();

    pub(crate) fn options(&self) -> &CacheOptions {
        &self.shared.options
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Store> {
        self.shared.store.read().expect(POISONED)
    }

    pub(crate) fn read_predictions(&self) -> RwLockReadGuard<'_, Table> {
        self.shared.predictions.read().expect(POISONED)
    }

    pub(crate) fn write_predictions(&self) -> RwLockWriteGuard<'_, Table> {
        self.shared.predictions.write().expect(POISONED)
    }

    pub(crate) fn scope_number(&self) -> u64 {
        self.scope
    }

    /// Holds insertions back, so that the store has only whole sequences.
    pub(crate) fn lock_writer(&self) -> MutexGuard<'_, ()> {
        self.shared.writer.lock().expect(POISONED)
    }

    pub(crate) fn lock_saved(&self) -> MutexGuard<'_, Saved> {
        self.shared.saved.lock().expect(POISONED)
    }

    pub(crate) fn stored<'a>(&self, store: &'a Store) -> Option<StoredText<'a>> {
        store.text(self.scope)
    }

    pub(crate) fn insert_text(&self, Text { scope, history }: Text<'_>) {
        let _writer = self.lock_writer();
        for (chunk, tokens) in history.tokens().chunks(TOKENS_PER_LOCK).enumerate() {
            let mut store = self.shared.store.write().expect(POISONED);
            if chunk == 0 {
                store.start_sequence();
            }
            for (position, &token) in (chunk * TOKENS_PER_LOCK..).zip(tokens) {
                store.append(scope, token, position >= history.prompt().len());
            }
        }
    }
}

impl Default for DraftCache {
    fn default() -> Self {
        Self::new(CacheOptions::default()).expect("the default options are valid")
    }
}

impl fmt::Debug for DraftCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DraftCache")
            .field("scope", &self.scope)
            .field("options", self.options())
            .finish_non_exhaustive()
    }
}
