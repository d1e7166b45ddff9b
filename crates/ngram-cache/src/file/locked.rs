//! Replacing a file so that neither a crash nor another process can spoil it.

use std::fs::{self, File};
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
        let lock = File::options().create(true).write(true).truncate(false).open(path_with(&path, ".lock"))?;
        lock.lock()?;
        Ok(Self { path, _lock: lock })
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
        if let Ok(old) = fs::metadata(&self.path) {
            if old.permissions().readonly() {
                return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
            }
            file.set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        file.sync_all()
    }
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
