//! Replacing a file so that neither a crash nor another process can spoil it.

use std::fs::{self, File, Metadata, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use twox_hash::XxHash64;

use super::access;

/// As many as Linux follows.
const MAX_SYMLINKS: usize = 40;

/// A file that is to be replaced. Its lock is held until this is dropped or the process ends.
pub(super) struct Target {
    path: PathBuf,
    lock: Option<File>,
}

impl Target {
    pub(super) fn new(path: &Path) -> io::Result<Self> {
        // A rename would replace even a read-only file.
        if regular_file(path)?.is_some_and(|old| old.permissions().readonly()) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
        }
        Ok(Self { path: follow_symlinks(path), lock: None })
    }

    /// Waits for the lock.
    pub(super) fn lock(self) -> io::Result<Self> {
        let lock = self.open_lock()?;
        lock.lock()?;
        Ok(Self { lock: Some(lock), ..self })
    }

    /// Takes the lock if it is free.
    pub(super) fn try_lock(self) -> io::Result<Self> {
        let lock = self.open_lock()?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { lock: Some(lock), ..self }),
            Err(TryLockError::WouldBlock) => Err(io::Error::new(
                ErrorKind::WouldBlock,
                "another process is writing the cache; try again, or wait for it",
            )),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(super) fn replace(&self, bytes: &[u8]) -> io::Result<()> {
        self.with_successor(|mut file, partial| {
            file.write_all(bytes)?;
            file.sync_all()?;
            fs::rename(partial, &self.path)
        })
    }

    /// Tries each right that replacing the file takes.
    pub(super) fn check(&self) -> io::Result<()> {
        self.with_successor(|_, partial| fs::remove_file(partial))?;
        self.open_lock().map(drop)
    }

    /// Makes an empty file beside this one, with its owner and permissions, which `finish` must move or remove.
    fn with_successor(&self, finish: impl FnOnce(File, &Path) -> io::Result<()>) -> io::Result<()> {
        // Under the lock the name is always the same, so that what a killed writer left is cleared away.
        let tag = match self.lock {
            Some(_) => XxHash64::oneshot(0, self.path.file_name().unwrap_or_default().as_encoded_bytes()),
            None => RandomState::new().hash_one(()),
        };
        let partial = self.path.with_file_name(format!(".ngram-cache-{tag:016x}.partial"));
        // If it cannot go, creating the new one says why.
        let _ = fs::remove_file(&partial);
        let old = regular_file(&self.path)?;
        let file = access::create_private(&partial)?;
        let finished = old.map_or(Ok(()), |old| access::inherit(&file, &old)).and_then(|()| finish(file, &partial));
        if finished.is_err() {
            let _ = fs::remove_file(&partial);
        }
        finished
    }

    /// The lock is on a neighbour, since replacing the file would leave a lock on the old one behind.
    fn open_lock(&self) -> io::Result<File> {
        let mut path = self.path.clone().into_os_string();
        path.push(".lock");
        match File::create_new(&path) {
            Ok(lock) => {
                if let Some(old) = regular_file(&self.path)? {
                    // If this fails, the owner can still take a lock that they can read.
                    let _ = access::inherit(&lock, &old);
                }
                Ok(lock)
            }
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            Err(_) => open_old_lock(path.as_ref())
                .map_err(|error| io::Error::new(error.kind(), format!("its lock, {}: {error}", path.display()))),
        }
    }
}

/// Nothing is ever written to a lock, but NFS locks only a file that is open for writing.
fn open_old_lock(path: &Path) -> io::Result<File> {
    regular_file(path)?;
    File::options().write(true).open(path).or_else(|_| File::open(path))
}

/// What is known of a file, if it exists. A device, a pipe or a folder is an error.
pub(super) fn regular_file(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::metadata(path) {
        Ok(file) if file.is_file() => Ok(Some(file)),
        Ok(_) => Err(io::Error::new(ErrorKind::InvalidInput, "this is not a regular file; choose another path")),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Unlike `canonicalize`, this also follows a link to a file that is yet to be made.
fn follow_symlinks(path: &Path) -> PathBuf {
    let target = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), target).take(MAX_SYMLINKS).last().expect("it starts with the path")
}
