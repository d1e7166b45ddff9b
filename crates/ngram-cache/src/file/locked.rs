//! Replacing a file so that neither a crash nor another process can spoil it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_SYMLINKS: usize = 40;

/// The sole right to replace a file, until it is dropped or the process ends.
pub(super) struct LockedFile {
    path: PathBuf,
    _lock: File,
}

impl LockedFile {
    /// Waits for the lock. It is on a neighbour, since replacing the file would leave a lock on the old one behind.
    pub(super) fn lock(path: &Path) -> io::Result<Self> {
        let path = follow_symlinks(path);
        let lock = open_neighbour(&path, ".lock")?;
        lock.lock()?;
        Ok(Self { path, _lock: lock })
    }

    /// Takes the lock if it is free.
    pub(super) fn try_lock(path: &Path) -> io::Result<Self> {
        let path = follow_symlinks(path);
        let lock = open_neighbour(&path, ".lock")?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(io::Error::new(
                io::ErrorKind::WouldBlock,
                "another process is writing the cache; try again, or wait for it",
            )),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(super) fn replace(&self, bytes: &[u8]) -> io::Result<()> {
        let partial = path_with(&self.path, ".partial");
        // One may be left from a writer that was killed. If it cannot go, creating the new one says why.
        let _ = fs::remove_file(&partial);
        let mut file = File::create_new(&partial)?;
        let replaced = self.fill(&mut file, bytes).and_then(|()| fs::rename(&partial, &self.path));
        if replaced.is_err() {
            let _ = fs::remove_file(&partial);
        }
        replaced
    }

    fn fill(&self, file: &mut File, bytes: &[u8]) -> io::Result<()> {
        if let Some(permissions) = writable_permissions(&self.path)? {
            file.set_permissions(permissions)?;
        }
        file.write_all(bytes)?;
        file.sync_all()
    }
}

/// Tries each right that replacing the file takes, without the lock.
pub(super) fn check_replaceable(path: &Path) -> io::Result<()> {
    let path = follow_symlinks(path);
    writable_permissions(&path)?;
    open_neighbour(&path, ".lock")?;
    // The lock file may be older than the folder's permissions, so only a new file shows what they allow.
    open_neighbour(&path, ".probe")?;
    // Another process that is probing may have removed it already.
    let _ = fs::remove_file(path_with(&path, ".probe"));
    Ok(())
}

/// The file's permissions, if it exists. A rename would replace even a read-only file, so that is refused here.
fn writable_permissions(path: &Path) -> io::Result<Option<fs::Permissions>> {
    match fs::metadata(path).map(|old| old.permissions()) {
        Ok(permissions) if permissions.readonly() => {
            Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"))
        }
        permissions => Ok(permissions.ok()),
    }
}

fn open_neighbour(path: &Path, suffix: &str) -> io::Result<File> {
    File::options().create(true).write(true).truncate(false).open(path_with(path, suffix))
}

/// Unlike `canonicalize`, this also follows a link to a file that is yet to be made.
fn follow_symlinks(path: &Path) -> PathBuf {
    let target = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), target).take(MAX_SYMLINKS).last().expect("it starts with the path")
}

fn path_with(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
