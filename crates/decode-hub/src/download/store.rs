//! Writes to the cache, each of which another process sees whole or not at all.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

use decode_files::FileError;

use crate::{Error, Result};

/// Opens a file for writing as it is, making it and its folder if need be.
pub(super) fn open(path: &Path) -> Result<File> {
    make_parent(path)?;
    File::options().write(true).create(true).truncate(false).open(path).map_err(Error::io(path))
}

pub(super) fn write(path: &Path, text: &str) -> Result<()> {
    replace(path, |draft| fs::write(draft, text))
}

/// Makes a blob appear as `file` in a snapshot. Where there are no symbolic links, it is linked hard or copied.
pub(super) fn link(blob: &Path, snapshot: &Path, file: &str) -> Result<()> {
    replace(&snapshot.join(file), |draft| {
        #[cfg(unix)]
        {
            let blobs = "../".repeat(file.split('/').count() + 1) + "blobs";
            if std::os::unix::fs::symlink(Path::new(&blobs).join(blob.file_name().unwrap_or_default()), draft).is_ok() {
                return Ok(());
            }
        }
        // The copy goes into a new file: through a link that was already there, it would empty the blob.
        fs::hard_link(blob, draft)
            .or_else(|_| io::copy(&mut File::open(blob)?, &mut File::create_new(draft)?).map(drop))
    })
}

fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    make_parent(path)?;
    // Random, as processes in containers share a cache and have the same process id.
    let draft = path.with_file_name(format!(".{:016x}.tmp", RandomState::new().hash_one(())));
    let result = make(&draft).and_then(|()| fs::rename(&draft, path));
    let _ = fs::remove_file(&draft);
    result.map_err(Error::io(path))
}

fn make_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(Error::io(parent)))
}
