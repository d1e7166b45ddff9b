//! Saving and loading. `fingerprint` is always that of the vocabulary which the tokens belong to.

mod access;
mod format;
mod target;

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use format::Body;
use target::Target;

use crate::cache::Saved;
use crate::{CacheOptions, DraftCache, Error, Result};

/// About what a token of ordinary text takes in the index. More than a bound's worth would be evicted on loading.
const BOUND_PER_TOKEN: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Writing {
    Replace,
    Merge,
    MergeIfFree,
    MergeWithoutLock,
}

impl DraftCache {
    /// Opens a saved cache, with all its scopes. The handle is for scope 0.
    ///
    /// `fingerprint` is the tokenizer's [`Vocabulary::fingerprint`](decode_core::Vocabulary::fingerprint).
    /// [`Error::is_not_found`] tells a missing file from a bad one. An empty file is an empty cache.
    pub fn load(path: impl AsRef<Path>, fingerprint: u64, options: CacheOptions) -> Result<Self> {
        let cache = Self::new(options)?;
        let path = path.as_ref();
        Ok(cache.filled(&read_file(path, fingerprint).map_err(at(path))?.unwrap_or_default()))
    }

    /// Like [`load`](Self::load), from a file's bytes.
    pub fn from_reader(reader: impl Read, fingerprint: u64, options: CacheOptions) -> Result<Self> {
        Ok(Self::new(options)?.filled(&Body::read(reader, fingerprint)?.unwrap_or_default()))
    }

    /// Writes the bytes of a file that holds every scope.
    pub fn to_writer(&self, mut writer: impl Write, fingerprint: u64) -> Result<()> {
        let mut body = Body::default();
        self.push_since(Saved::default(), &mut body);
        writer.write_all(&body.to_file(fingerprint))?;
        Ok(writer.flush()?)
    }

    /// Atomically makes the file hold this cache's text and predictions, of every scope, and no other.
    ///
    /// A file that [`load`](Self::load) would refuse is left as it is, with the same error.
    pub fn save(&self, path: impl AsRef<Path>, fingerprint: u64) -> Result<()> {
        self.write_file(path.as_ref(), fingerprint, Writing::Replace).map_err(at(path.as_ref()))
    }

    /// Atomically adds to the file what was stored and learned since the last load, save or update.
    ///
    /// Processes that update one file take turns, and keep each other's text. The file's oldest text goes once there
    /// is more than this cache could hold, and so do its oldest predictions. Where two have learned about the same
    /// context, the later update's prediction stays.
    ///
    /// A missing or empty file is made as by [`save`](Self::save), and one that
    /// [`load`](Self::load) would refuse is left as it is, with the same error.
    pub fn update(&self, path: impl AsRef<Path>, fingerprint: u64) -> Result<()> {
        self.write_file(path.as_ref(), fingerprint, Writing::Merge).map_err(at(path.as_ref()))
    }

    /// Like [`update`](Self::update), but where that would wait for another process, this fails at once with an error
    /// that [`is_locked`](Error::is_locked). Nothing is lost: the next update adds it all.
    pub fn try_update(&self, path: impl AsRef<Path>, fingerprint: u64) -> Result<()> {
        self.write_file(path.as_ref(), fingerprint, Writing::MergeIfFree).map_err(at(path.as_ref()))
    }

    /// Like [`update`](Self::update), but without the lock, for a process that must end while another holds it.
    ///
    /// The file stays whole. If the other process is in the middle of an update, what one of the two adds can be lost.
    pub fn force_update(&self, path: impl AsRef<Path>, fingerprint: u64) -> Result<()> {
        self.write_file(path.as_ref(), fingerprint, Writing::MergeWithoutLock).map_err(at(path.as_ref()))
    }

    /// Fails as saving would later: if the folder is missing or read-only, or the file is read-only, is no regular file,
    /// or could not stay its owner's. It leaves the file as it is, and waits for no lock.
    pub fn check_writable(path: impl AsRef<Path>) -> Result<()> {
        Target::new(path.as_ref()).and_then(|target| target.check()).map_err(Error::Io).map_err(at(path.as_ref()))
    }

    fn filled(self, body: &Body) -> Self {
        body.for_each(|text| self.insert_text(text));
        let mut table = self.write_predictions();
        for &entry in body.predictions() {
            table.restore(entry);
        }
        let epoch = table.next_epoch();
        drop(table);
        *self.lock_saved() = Saved { tokens: self.read().appended(), epoch };
        self
    }

    /// Adds to `body` what is newer than `saved`, and returns how much is saved once `body` is.
    fn push_since(&self, saved: Saved, body: &mut Body) -> Saved {
        let _writer = self.lock_writer();
        let store = self.read();
        for text in store.texts_since(saved.tokens) {
            body.push(text);
        }
        let mut table = self.write_predictions();
        body.merge_predictions(table.written_since(saved.epoch).copied().collect(), table.capacity());
        Saved { tokens: store.appended(), epoch: table.next_epoch() }
    }

    fn write_file(&self, path: &Path, fingerprint: u64, writing: Writing) -> Result<()> {
        let mut saved = self.lock_saved();
        let file = match writing {
            Writing::Replace | Writing::Merge => Target::new(path)?.lock()?,
            Writing::MergeIfFree => Target::new(path)?.try_lock()?,
            Writing::MergeWithoutLock => Target::new(path)?,
        };
        let merge = writing != Writing::Replace;
        let (mut body, since) = match read_file(path, fingerprint) {
            Ok(Some(old)) if merge => (old, *saved),
            Err(error) if !error.is_not_found() => return Err(error),
            _ => (Body::default(), Saved::default()),
        };
        let now_saved = self.push_since(since, &mut body);
        if merge {
            body.keep_newest(self.read().tokens().max(self.options().max_bytes / BOUND_PER_TOKEN));
        }
        file.replace(&body.to_file(fingerprint))?;
        *saved = now_saved;
        Ok(())
    }
}

fn read_file(path: &Path, fingerprint: u64) -> Result<Option<Body>> {
    target::regular_file(path)?;
    Body::read(File::open(path)?, fingerprint)
}

fn at(path: &Path) -> impl FnOnce(Error) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause: Box::new(cause) }
}
