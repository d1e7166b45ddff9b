//! One file's way from the hub into `blobs`, where it gets its name only once it is whole.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use decode_files::FileError;
use ring::digest::{Context, SHA256};

use super::address::failed;
use super::client::Remote;
use super::{Download, Progress, store};
use crate::{Error, Result};

/// The bytes read from the network at once: enough to make the writes cheap, and few enough to report progress often.
const PIECE: usize = 1 << 18;

/// How one request for a file's bytes ended.
enum Transfer {
    Whole,
    Broken { held: u64, error: Error },
}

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
        if blob.metadata().is_ok_and(|stored| remote.size.is_none_or(|size| stored.len() == size)) {
            return Ok(blob);
        }

        let (mut retries, mut furthest) = (self.client.retries(), 0);
        while let Transfer::Broken { held, error } = self.receive(file, remote, &partial)? {
            // A download that gets further each time goes on, however often it breaks.
            if held > furthest {
                (retries, furthest) = (self.client.retries(), held);
            } else if !retries.wait(None) {
                return Err(error);
            }
        }
        if sha256.is_some() && *sha256 != Some(checksum(&partial).map_err(Error::io(&partial))?) {
            fs::remove_file(&partial).map_err(Error::io(&partial))?;
            return Err(failed(&remote.url, "what arrived does not match the hub's checksum"));
        }
        fs::rename(&partial, &blob).map_err(Error::io(&blob))?;
        Ok(blob)
    }

    /// Adds to `partial` what it still lacks.
    fn receive(&mut self, file: &str, remote: &Remote, partial: &Path) -> Result<Transfer> {
        let mut out = store::open(partial)?;
        let held = out.metadata().map_err(Error::io(partial))?.len();
        let from = if remote.size.is_none_or(|size| held < size) { held } else { 0 };
        let (mut done, body) = self.client.fetch(remote, from)?;
        let total = remote.size.or(body.content_length().map(|length| done.saturating_add(length)));
        out.set_len(done).and_then(|()| out.seek(SeekFrom::End(0))).map_err(Error::io(partial))?;

        let (mut body, mut piece) = (body.into_reader(), vec![0; PIECE]);
        loop {
            (self.progress)(Progress { file: file.into(), done, total });
            let count = match body.read(&mut piece) {
                Ok(0) => break,
                Ok(count) => count,
                Err(error) => return Ok(Transfer::Broken { held: done, error: failed(&remote.url, error) }),
            };
            done += count as u64;
            if let Some(total) = total.filter(|&total| done > total) {
                fs::remove_file(partial).map_err(Error::io(partial))?;
                return Err(failed(&remote.url, format!("more arrived than the {total} bytes that the file has")));
            }
            out.write_all(&piece[..count]).map_err(Error::io(partial))?;
        }
        if let Some(total) = total.filter(|&total| done < total) {
            let error = failed(&remote.url, format!("{done} bytes arrived and the file has {total}"));
            return Ok(Transfer::Broken { held: done, error });
        }
        out.sync_all().map_err(Error::io(partial))?;
        Ok(Transfer::Whole)
    }
}

fn checksum(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut piece) = (File::open(path)?, Context::new(&SHA256), vec![0; PIECE]);
    while let count @ 1.. = file.read(&mut piece)? {
        hash.update(&piece[..count]);
    }
    Ok(hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
}
