use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result};

/// The limit that the safetensors format sets.
const MAX_HEADER: u64 = 100_000_000;

/// A tensor's entry in a header.
#[derive(Debug, Deserialize)]
pub(super) struct Entry {
    pub(super) dtype: String,
    pub(super) shape: Vec<usize>,
    /// Start and end. The header counts them from its own end, and `entries` from the start of the file.
    pub(super) data_offsets: [u64; 2],
}

/// An open file of weights. It is read by position, as a memory map would count towards the resident size.
#[derive(Debug)]
pub(crate) struct WeightFile {
    file: File,
    pub(super) path: PathBuf,
}

impl WeightFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self { file: File::open(path).map_err(Error::io(path))?, path: path.to_owned() })
    }

    /// Reads a safetensors header, and checks that the file holds every tensor in it.
    pub(super) fn entries(&self) -> Result<Vec<(String, Entry)>> {
        let malformed = |problem: String| Error::malformed(&self.path, problem);
        let mut length = [0; 8];
        self.read_at(0, &mut length)?;
        if &length == b"version " {
            return Err(malformed("it is a Git LFS pointer, and `git lfs pull` fetches the weights".into()));
        }
        let length = u64::from_le_bytes(length);
        if length > MAX_HEADER {
            return Err(malformed("it is not in safetensors format".into()));
        }
        let data = 8 + length;
        self.check_length(data)?;
        let mut header = vec![0; length as usize];
        self.read_at(8, &mut header)?;
        let mut header: BTreeMap<String, Value> =
            serde_json::from_slice(&header).map_err(|error| malformed(format!("its header: {error}")))?;
        header.remove("__metadata__");

        let mut entries = Vec::with_capacity(header.len());
        for (name, entry) in header {
            let mut entry = Entry::deserialize(entry).map_err(|error| malformed(format!("`{name}`: {error}")))?;
            entry.data_offsets = entry.data_offsets.map(|offset| offset.saturating_add(data));
            entries.push((name, entry));
        }
        entries.sort_by_key(|(_, entry)| entry.data_offsets);
        let mut end = data;
        for (name, Entry { data_offsets, .. }) in &entries {
            if data_offsets[0] < end || data_offsets[1] < data_offsets[0] {
                return Err(malformed(format!("the bytes of `{name}` overlap another tensor's or run backwards")));
            }
            end = data_offsets[1];
        }
        self.check_length(end)?;
        Ok(entries)
    }

    pub(crate) fn check_length(&self, expected: u64) -> Result<()> {
        let actual = self.file.metadata().map_err(Error::io(&self.path))?.len();
        if actual < expected {
            Err(decode_files::Error::Truncated { path: self.path.clone(), expected, actual }.into())
        } else {
            Ok(())
        }
    }

    pub(super) fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        read_exact_at(&self.file, offset, bytes).or_else(|cause| {
            self.check_length(offset + bytes.len() as u64)?;
            Err(Error::io(&self.path)(cause))
        })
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
