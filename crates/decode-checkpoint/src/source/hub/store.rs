//! Writes to the cache, each of which another process sees whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, Result};

/// Opens a file for writing as it is, making it and its folder if need be.
pub(super) fn open(path: &Path) -> Result<File> {
    make_parent(path)?;
    File::options().write(true).create(true).truncate(false).open(path).map_err(Error::io(path))
}

pub(super) fn write(path: &Path, text: &str) -> Result<()> {
    replace(path, |draft| fs::write(draft, text))
}

/// Makes a blob appear at `place` in a snapshot. Where there are no symbolic links, it is linked hard or copied.
pub(super) fn link(blob: &Path, place: &Path) -> Result<()> {
    replace(place, |draft| {
        #[cfg(unix)]
        if std::os::unix::fs::symlink(Path::new("../../blobs").join(blob.file_name().unwrap_or_default()), draft)
            .is_ok()
        {
            return Ok(());
        }
        fs::hard_link(blob, draft).or_else(|_| fs::copy(blob, draft).map(drop))
    })
}

fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    make_parent(path)?;
    let draft = path.with_file_name(format!(".{}-{}.tmp", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed)));
    let result = make(&draft).and_then(|()| fs::rename(&draft, path));
    let _ = fs::remove_file(&draft);
    result.map_err(Error::io(path))
}

fn make_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(Error::io(parent)))
}
