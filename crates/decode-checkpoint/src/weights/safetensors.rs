use std::path::Path;

use decode_files::FileError;
use decode_files::names;
use safetensors::tensor::Metadata;

use super::file::{Place, WeightFile};
use super::storage::Storage;
use super::tensors::Tensor;
use super::{Dtype, Tensors};
use crate::{Error, Result};

/// The limit that the format sets.
const MAX_HEADER: u64 = 100_000_000;

/// What comes before the names of the text model's tensors, the longest first. A model saved without its head has none.
const PREFIXES: [&str; 5] =
    ["model.language_model.", "language_model.model.", "language_model.", "model.", "transformer."];

impl Tensors {
    /// Reads the headers of a folder's files. Names lose their prefix.
    pub(crate) fn in_folder(folder: &Path) -> Result<Self> {
        let mut tensors = Self::default();
        for name in names::weights(folder)? {
            let path = folder.join(name);
            let (header, data) = read_header(&path)?;
            for (name, info) in header.tensors() {
                let storage = match info.dtype {
                    safetensors::Dtype::F32 => Ok(Storage::Plain(Dtype::F32)),
                    safetensors::Dtype::F16 => Ok(Storage::Plain(Dtype::F16)),
                    safetensors::Dtype::BF16 => Ok(Storage::Plain(Dtype::Bf16)),
                    other => Err(other.to_string()),
                };
                let tensor = Tensor { place: data.after(info.data_offsets.0, 1), storage, shape: info.shape.clone() };
                let short = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name);
                if tensors.left.insert(short.to_owned(), tensor).is_some() {
                    return Err(Error::malformed(&path, format!("tensor `{name}` is stored twice")));
                }
            }
        }
        Ok(tensors)
    }
}

/// A file's header, and where its data starts. The library's own reader wants the whole file in memory.
fn read_header(path: &Path) -> Result<(Metadata, Place)> {
    let file = WeightFile::open(path)?;
    let mut length = [0; 8];
    file.read_at(0, &mut length)?;
    if &length == b"version " {
        return Err(Error::malformed(path, "it is a Git LFS pointer, and `git lfs pull` fetches the weights"));
    }
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER {
        return Err(Error::malformed(path, "it is not in safetensors format"));
    }
    let offset = 8 + length;
    file.check_length(offset)?;
    let mut header = vec![0; length as usize];
    file.read_at(8, &mut header)?;
    let header: Metadata =
        serde_json::from_slice(&header).map_err(|error| Error::malformed(path, format!("its header: {error}")))?;
    file.check_length(offset.saturating_add(header.data_len() as u64))?;
    Ok((header, Place { file, offset }))
}
