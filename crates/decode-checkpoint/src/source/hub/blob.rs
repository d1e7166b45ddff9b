//! One file's way from the hub into `blobs`, where it gets its name only once it is whole.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA256};

use super::client::{Remote, failed};
use super::{Download, Progress, store};
use crate::{Error, Result};

/// How often a broken transfer is picked up again.
const RESUMES: usize = 2;
const PIECE: usize = 1 << 18;

impl Download<'_> {
    /// Stores a file, unless the cache has it already.
    pub(super) fn blob(&mut self, file: &str, remote: &Remote) -> Result<PathBuf> {
        let Remote { etag, sha256, .. } = remote;
        let blobs = self.repo.folder().join("blobs");
        let (blob, partial) = (blobs.join(etag), blobs.join(format!("{etag}.incomplete")));
        let lock_path = self.repo.cache.join(".locks").join(self.repo.folder_name()).join(format!("{etag}.lock"));
        let lock = store::open(&lock_path)?;
        // Some network file systems have no locks, and one process at a time still works there.
        if let Some(error) = lock.lock().err().filter(|error| error.kind() != io::ErrorKind::Unsupported) {
            return Err(Error::io(&lock_path)(error));
        }
        if blob.metadata().is_ok_and(|stored| stored.len() == remote.size) {
            return Ok(blob);
        }

        let mut resumes = 0;
        while let Err(error) = self.receive(file, remote, &partial) {
            if resumes == RESUMES || !matches!(error, Error::Download { .. }) {
                return Err(error);
            }
            resumes += 1;
        }
        if sha256.is_some() && *sha256 != Some(checksum(&partial).map_err(Error::io(&partial))?) {
            fs::remove_file(&partial).map_err(Error::io(&partial))?;
            return Err(failed(&remote.url, "what arrived does not match the hub's checksum"));
        }
        fs::rename(&partial, &blob).map_err(Error::io(&blob))?;
        Ok(blob)
    }

    /// Adds to `partial` what it still lacks.
    fn receive(&mut self, file: &str, remote: &Remote, partial: &Path) -> Result<()> {
        let mut out = store::open(partial)?;
        let held = out.metadata().map_err(Error::io(partial))?.len();
        let (mut done, mut body) = self.client.fetch(remote, if held < remote.size { held } else { 0 })?;
        out.set_len(done).and_then(|()| out.seek(SeekFrom::End(0))).map_err(Error::io(partial))?;
        let mut piece = vec![0; PIECE];
        while done <= remote.size {
            (self.progress)(Progress { file: file.into(), done, total: Some(remote.size) });
            let count = body.read(&mut piece).map_err(|error| failed(&remote.url, error))?;
            if count == 0 {
                break;
            }
            out.write_all(&piece[..count]).map_err(Error::io(partial))?;
            done += count as u64;
        }
        if done != remote.size {
            return Err(failed(&remote.url, format!("{done} bytes arrived and the file has {}", remote.size)));
        }
        out.sync_all().map_err(Error::io(partial))
    }
}

fn checksum(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut piece) = (File::open(path)?, Context::new(&SHA256), vec![0; PIECE]);
    while let count @ 1.. = file.read(&mut piece)? {
        hash.update(&piece[..count]);
    }
    Ok(hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
}
