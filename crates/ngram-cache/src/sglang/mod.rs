//! The `NgramCache` of SGLang 0.5.9, with the same drafts, for code that moves from it.
//!
//! ```
//! use ngram_cache::sglang::{NgramCache, Settings, leaf_paths_from_mask};
//!
//! let cache = NgramCache::new(Settings::default().draft_token_num(4))?;
//! cache.batch_put([[1, 2, 3, 4], [1, 2, 3, 5]]);
//! cache.synchronize();
//!
//! let batch = cache.batch_get([[2, 3]]);
//! assert_eq!(batch.tokens(), [3, 5, 4, 0]); // The last slot is padding.
//! assert_eq!(leaf_paths_from_mask(batch.tokens(), batch.masks())?, [[3, 5], [3, 4], [3, 0]]);
//! assert_eq!(batch.trees()[0].to_string(), "3\n├─ 5\n└─ 4\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod matching;
mod settings;
mod trie;

use std::fmt;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, RwLock, Weak};

use decode_core::{TokenId, TokenTree};
pub use settings::{MatchType, Settings};
use trie::Trie;

use crate::Result;

const PADDING: TokenId = 0;
const WORKER_GONE: &str = "the inserting thread panicked";

enum Job {
    Insert(Vec<TokenId>),
    Reset,
    /// Answered once all earlier jobs are done.
    Report(Sender<()>),
}

/// A trie of n-grams that a thread of its own fills. It can be shared between threads.
///
/// Dropping it abandons what is still queued, and ends the thread.
pub struct NgramCache {
    settings: Settings,
    trie: Arc<RwLock<Trie>>,
    jobs: Sender<Job>,
}

impl NgramCache {
    /// Checks the settings and starts the thread. Memory is taken as nodes are added.
    pub fn new(settings: Settings) -> Result<Self> {
        settings.check()?;
        let trie = Arc::new(RwLock::new(Trie::new(&settings)));
        let (jobs, queue) = mpsc::channel();
        let (its_trie, its_settings) = (Arc::downgrade(&trie), settings.clone());
        std::thread::Builder::new().name("ngram-cache".into()).spawn(move || work(&its_trie, &its_settings, &queue))?;
        Ok(Self { settings, trie, jobs })
    }

    /// Queues sequences for insertion, and returns at once.
    pub fn batch_put(&self, sequences: impl IntoIterator<Item = impl Into<Vec<TokenId>>>) {
        for tokens in sequences {
            self.send(Job::Insert(tokens.into()));
        }
    }

    /// Returns when everything put so far is stored.
    pub fn synchronize(&self) {
        let (report, done) = mpsc::channel();
        self.send(Job::Report(report));
        done.recv().expect(WORKER_GONE);
    }

    /// Forgets everything put so far, stored or queued.
    pub fn reset(&self) {
        self.send(Job::Reset);
        self.synchronize();
    }

    /// One draft for each context. An empty context gets only padding.
    pub fn batch_get(&self, contexts: impl IntoIterator<Item = impl AsRef<[TokenId]>>) -> DraftBatch {
        let mut batch = DraftBatch::default();
        for context in contexts {
            let tree = matching::draft(&self.trie.read().expect(WORKER_GONE), &self.settings, context.as_ref());
            let mut padded = tree.clone();
            for slot in tree.len()..self.settings.draft_token_num {
                matching::push(&mut padded, PADDING, (slot > 0).then_some(0));
            }
            batch.tokens.extend(padded.tokens());
            batch.masks.extend(padded.mask());
            batch.trees.push(tree);
        }
        batch
    }

    fn send(&self, job: Job) {
        self.jobs.send(job).expect(WORKER_GONE);
    }
}

impl fmt::Debug for NgramCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NgramCache").field("settings", &self.settings).finish_non_exhaustive()
    }
}

/// Runs jobs until the cache is dropped.
fn work(trie: &Weak<RwLock<Trie>>, settings: &Settings, queue: &Receiver<Job>) -> Option<()> {
    loop {
        match queue.recv().ok()? {
            Job::Insert(tokens) => {
                for start in 0..tokens.len().saturating_sub(settings.min_match_window_size) {
                    let slice = &tokens[start..][..settings.branch_length.min(tokens.len() - start)];
                    trie.upgrade()?.write().ok()?.insert(slice);
                }
            }
            Job::Reset => *trie.upgrade()?.write().ok()? = Trie::new(settings),
            Job::Report(report) => report.send(()).ok()?,
        }
    }
}

/// The drafts of one [`NgramCache::batch_get`], each of n = `draft_token_num` slots.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DraftBatch {
    tokens: Vec<TokenId>,
    masks: Vec<bool>,
    trees: Vec<TokenTree>,
}

impl DraftBatch {
    /// n tokens per context: its last token, the guesses level by level, then zeros as children of the first.
    pub fn tokens(&self) -> &[TokenId] {
        &self.tokens
    }

    /// An n x n mask per context, row by row. Entry (i, j) is true when slot j is slot i or one of its ancestors.
    pub fn masks(&self) -> &[bool] {
        &self.masks
    }

    /// Each draft without its padding, which tells padding from a real token 0. A tree prints with `Display`.
    pub fn trees(&self) -> &[TokenTree] {
        &self.trees
    }
}

/// The tokens from the root to each slot without children, in slot order, given one draft's tokens and mask.
pub fn leaf_paths_from_mask(tokens: &[TokenId], mask: &[bool]) -> decode_core::Result<Vec<Vec<TokenId>>> {
    Ok(TokenTree::from_mask(tokens, mask)?.leaf_paths())
}
