//! The n-gram cache of a run, and the file that it may live in.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use decode_core::Vocabulary;
use ngram_cache::{CacheOptions, DraftCache};

/// The bound without a file. It is small, so that memory stays level over any number of requests.
const UNSAVED_BYTES: usize = 2 << 20;
/// The most text that is lost, in time, if a long run is killed.
const SAVE_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Ngrams {
    pub(super) cache: DraftCache,
    /// The path, and the vocabulary's fingerprint.
    file: Option<(PathBuf, u64)>,
    saved: Instant,
}

impl Ngrams {
    pub(super) fn open(path: Option<PathBuf>, vocabulary: &dyn Vocabulary) -> Result<Self> {
        let file = path.map(|path| (path, vocabulary.fingerprint()));
        let cache = match &file {
            None => DraftCache::new(CacheOptions::default().max_bytes(UNSAVED_BYTES))?,
            Some((path, fingerprint)) => match DraftCache::load(path, *fingerprint, CacheOptions::default()) {
                Err(error) if error.is_not_found() => {
                    // Making the file now shows a path that cannot be written before any work is done.
                    let cache = DraftCache::new(CacheOptions::default())?;
                    cache.update(path, *fingerprint)?;
                    cache
                }
                loaded => loaded?,
            },
        };
        Ok(Self { cache, file, saved: Instant::now() })
    }

    pub(super) fn save_if_due(&mut self) -> Result<()> {
        if self.saved.elapsed() >= SAVE_EVERY { self.save() } else { Ok(()) }
    }

    pub(super) fn save(&mut self) -> Result<()> {
        if let Some((path, fingerprint)) = &self.file {
            self.cache.update(path, *fingerprint)?;
        }
        self.saved = Instant::now();
        Ok(())
    }
}
