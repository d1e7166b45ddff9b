use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use decode_files::FileError;

use crate::{Error, Result};

/// An open file of weights. It is read by position, as a memory map would count towards the resident size.
#[derive(Debug)]
pub(super) struct WeightFile {
    file: File,
    path: PathBuf,
}

/// A position in a file of weights.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub(super) file: Arc<WeightFile>,
    pub(super) offset: u64,
}

impl WeightFile {
    pub(super) fn open(path: &Path) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { file: File::open(path).map_err(Error::io(path))?, path: path.to_owned() }))
    }

    pub(super) fn check_length(&self, expected: u64) -> Result<()> {
        let actual = self.file.metadata().map_err(Error::io(&self.path))?.len();
        if actual < expected {
            return Err(decode_files::Error::Truncated { path: self.path.clone(), expected, actual }.into());
        }
        Ok(())
    }

    pub(super) fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        read_exact_at(&self.file, offset, bytes).or_else(|cause| {
            self.check_length(offset + bytes.len() as u64)?;
            Err(Error::io(&self.path)(cause))
        })
    }
}

impl Place {
    /// The position after `count` items of `size` bytes.
    pub(super) fn after(&self, count: usize, size: usize) -> Self {
        Self { file: self.file.clone(), offset: self.offset + count as u64 * size as u64 }
    }

    pub(super) fn read(&self, bytes: &mut [u8]) -> Result<()> {
        self.file.read_at(self.offset, bytes)
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn read_exact_at(mut file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    use std::io::{Read, Seek};
    static CURSOR: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _cursor = CURSOR.lock();
    file.seek(io::SeekFrom::Start(offset))?;
    file.read_exact(bytes)
}
