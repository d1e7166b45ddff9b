//! The file that a run's drafts are loaded from and saved to.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use ngram_cache::{CacheOptions, DraftCache};

use crate::output::{Output, note};
use crate::signals;

/// The most text that is lost, in time, if a busy run is killed.
const SAVE_EVERY: Duration = Duration::from_secs(60);
/// An idle run saves sooner, but not in the short gaps between one program's requests.
const IDLE_BEFORE_SAVE: Duration = Duration::from_secs(1);

pub(crate) struct NgramFile {
    pub(crate) cache: DraftCache,
    path: PathBuf,
    fingerprint: u64,
    last_saved: Instant,
    /// When the engine last worked, if that was after the last save.
    last_busy: Option<Instant>,
}

impl NgramFile {
    /// A file that cannot be written is noticed here, before any work is done.
    pub(crate) fn open(path: &Path, fingerprint: u64) -> Result<Self> {
        let cache = match DraftCache::load(path, fingerprint, CacheOptions::default()) {
            Err(error) if error.is_not_found() => DraftCache::new(CacheOptions::default())?,
            loaded => loaded?,
        };
        DraftCache::check_writable(path)?;
        Ok(Self { cache, path: path.to_owned(), fingerprint, last_saved: Instant::now(), last_busy: None })
    }

    /// Notes that the engine has just worked, so that there may be new text to save.
    pub(crate) fn note_work(&mut self) {
        self.last_busy = Some(Instant::now());
    }

    pub(crate) fn save_if_due(&mut self, output: &mut Output) {
        let Some(last_busy) = self.last_busy else { return };
        if last_busy.elapsed() < IDLE_BEFORE_SAVE && self.last_saved.elapsed() < SAVE_EVERY {
            return;
        }
        self.last_saved = Instant::now();
        match self.cache.try_update(&self.path, self.fingerprint) {
            // Requests must not wait for another process. The text goes with the next save.
            Err(error) if error.is_locked() => note(format_args!("{error}; the drafts will be saved later")),
            Err(error) => output.warning(format_args!("cannot save the drafts: {error}")),
            Ok(()) => {}
        }
        self.last_busy = None;
    }

    /// Waits for the lock, but does without it sooner than keep a signal waiting or lose the text.
    pub(crate) fn save(&mut self, output: &mut Output) {
        let try_update = || self.cache.try_update(&self.path, self.fingerprint);
        let is_locked = |saved: &ngram_cache::Result<()>| saved.as_ref().is_err_and(|error| error.is_locked());
        let mut saved = try_update();
        if is_locked(&saved) {
            note(format_args!("Waiting for another process to release its lock on {}", self.path.display()));
        }
        while is_locked(&saved) {
            std::thread::sleep(signals::POLL);
            saved = if signals::is_overdue() {
                self.cache.force_update(&self.path, self.fingerprint)
            } else {
                try_update()
            };
        }
        if let Err(error) = saved {
            output.warning(format_args!("cannot save the drafts: {error}"));
        }
    }
}
