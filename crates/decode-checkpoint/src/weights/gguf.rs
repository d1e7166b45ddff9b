use std::collections::BTreeMap;
use std::path::Path;

use decode_files::FileError;
use decode_files::gguf::TensorEntry;

use super::file::{Place, WeightFile};
use super::storage::Storage;
use super::tensors::Tensor;
use super::{BlockType, Dtype, Tensors};
use crate::{Error, Result};

impl Tensors {
    /// None yet, for the GGUF model at `path`.
    pub(crate) fn for_gguf(path: &Path) -> Self {
        Self { gguf: Some(path.to_owned()), left: BTreeMap::new() }
    }

    /// Adds the tensors of one of its files, and checks that it holds each of them whole and apart.
    pub(crate) fn add_part(&mut self, path: &Path, entries: &[TensorEntry]) -> Result<()> {
        let file = WeightFile::open(path)?;
        let mut entries: Vec<_> = entries.iter().collect();
        entries.sort_by_key(|entry| entry.offset);
        let mut end = 0;
        for entry in entries {
            let storage = storage(entry)?;
            let malformed = |problem: &str| Error::malformed(path, format!("tensor `{}` {problem}", entry.name));
            if entry.offset < end {
                return Err(malformed("overlaps another"));
            }
            end = end_of(entry, storage).map_err(|problem| malformed(&problem))?;
            if self.contains(&entry.name) {
                return Err(malformed("is stored twice"));
            }
            let place = Place { file: file.clone(), offset: entry.offset };
            let shape = entry.shape.iter().map(|&size| size.try_into().unwrap_or(usize::MAX)).collect();
            self.left.insert(entry.name.clone(), Tensor { place, storage: Ok(storage), shape });
        }
        file.check_length(end)
    }
}

/// Where a tensor's bytes end, or what is wrong with its shape.
fn end_of(entry: &TensorEntry, storage: Storage) -> Result<u64, String> {
    let (block_numbers, block_bytes) = storage.block();
    let (&cols, outer) = entry.shape.split_last().unwrap_or((&1, &[]));
    if !cols.is_multiple_of(block_numbers as u64) {
        return Err(format!("has rows of {cols} numbers, which are not whole blocks of {block_numbers}"));
    }
    let mut factors = outer.iter().copied().chain([cols / block_numbers as u64]);
    let bytes = factors.try_fold(block_bytes as u64, u64::checked_mul);
    let end = bytes.and_then(|bytes| bytes.checked_add(entry.offset));
    end.ok_or_else(|| format!("has the shape {:?}, whose size overflows", entry.shape))
}

fn storage(entry: &TensorEntry) -> Result<Storage> {
    match entry.type_id {
        0 => Ok(Storage::Plain(Dtype::F32)),
        1 => Ok(Storage::Plain(Dtype::F16)),
        30 => Ok(Storage::Plain(Dtype::Bf16)),
        id => BlockType::ALL.iter().copied().find(|kind| kind.id() == id).map(Storage::Blocks).ok_or_else(|| {
            let known = OTHER_TYPES.iter().find(|(other, _)| *other == id);
            let kind = known.map_or_else(|| id.to_string(), |(_, name)| (*name).to_owned());
            Error::needs_llama_cpp(format!("the block type {kind} (in `{}`)", entry.name))
        }),
    }
}

/// The names of GGML's types that are not read, for the error.
const OTHER_TYPES: [(u32, &str); 13] = [
    (9, "Q8_1"),
    (15, "Q8_K"),
    (24, "I8"),
    (25, "I16"),
    (26, "I32"),
    (27, "I64"),
    (28, "F64"),
    (34, "TQ1_0"),
    (35, "TQ2_0"),
    (40, "NVFP4"),
    (41, "Q1_0"),
    (42, "Q2_0"),
    (43, "F8_E4M3"),
];
