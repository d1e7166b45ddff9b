use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use decode_files::gguf::TensorEntry;

use crate::weights::{Storage, WeightFile};
use crate::{BlockType, Dtype, Error, Matrix, Result};

/// The tensors of a GGUF model that have not been given a place yet, by name.
pub(super) struct Tensors {
    path: PathBuf,
    left: BTreeMap<String, Tensor>,
}

struct Tensor {
    file: Arc<WeightFile>,
    offset: u64,
    storage: Storage,
    shape: Vec<u64>,
}

impl Tensors {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), left: BTreeMap::new() }
    }

    /// Adds the tensors of one file, and checks that it holds each of them whole and apart.
    pub(super) fn add(&mut self, path: &Path, mut entries: Vec<TensorEntry>) -> Result<()> {
        let file = Arc::new(WeightFile::open(path)?);
        entries.sort_by_key(|entry| entry.offset);
        let mut end = 0;
        for entry in entries {
            let storage = storage(&entry)?;
            let malformed = |problem: &str| Error::malformed(path, format!("tensor `{}` {problem}", entry.name));
            if entry.offset < end {
                return Err(malformed("overlaps another"));
            }
            end = end_of(&entry, storage).map_err(|problem| malformed(&problem))?;
            if self.contains(&entry.name) {
                return Err(malformed("is stored twice"));
            }
            let TensorEntry { name, shape, offset, .. } = entry;
            self.left.insert(name, Tensor { file: file.clone(), offset, storage, shape });
        }
        file.check_length(end)
    }

    pub(super) fn len(&self) -> usize {
        self.left.len()
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.left.contains_key(name)
    }

    pub(super) fn matrix(&mut self, name: &str, rows: usize, cols: usize) -> Result<Matrix> {
        let malformed = |problem| Error::malformed(&self.path, problem);
        let tensor = self.left.remove(name).ok_or_else(|| malformed(format!("it has no tensor `{name}`")))?;
        let needed = [rows as u64, cols as u64];
        let (actual, needed) = (without_leading_ones(&tensor.shape), without_leading_ones(&needed));
        if actual != needed {
            return Err(malformed(format!("tensor `{name}` has shape {actual:?} and the keys need {needed:?}")));
        }
        Ok(Matrix::new(tensor.file, tensor.offset, tensor.storage, rows, cols))
    }

    pub(super) fn vector(&mut self, name: &str, len: usize) -> Result<Vec<f32>> {
        self.matrix(name, 1, len)?.to_f32()
    }

    pub(super) fn optional_vector(&mut self, name: &str, len: usize) -> Result<Option<Vec<f32>>> {
        self.contains(name).then(|| self.vector(name, len)).transpose()
    }

    /// Refuses a tensor that is left over, as the model would silently run without it.
    pub(super) fn check_all_taken(&self) -> Result<()> {
        match self.left.keys().next() {
            Some(name) => Err(Error::needs_llama_cpp(format!("the extra tensor `{name}`"))),
            None => Ok(()),
        }
    }
}

/// GGML does not tell a vector from a matrix of one row.
fn without_leading_ones(shape: &[u64]) -> &[u64] {
    &shape[shape.iter().take_while(|&&size| size == 1).count()..]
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
    Ok(match entry.type_id {
        0 => Storage::Plain(Dtype::F32),
        1 => Storage::Plain(Dtype::F16),
        30 => Storage::Plain(Dtype::Bf16),
        2 => Storage::Blocks(BlockType::Q4_0),
        3 => Storage::Blocks(BlockType::Q4_1),
        6 => Storage::Blocks(BlockType::Q5_0),
        7 => Storage::Blocks(BlockType::Q5_1),
        8 => Storage::Blocks(BlockType::Q8_0),
        12 => Storage::Blocks(BlockType::Q4K),
        13 => Storage::Blocks(BlockType::Q5K),
        14 => Storage::Blocks(BlockType::Q6K),
        20 => Storage::Blocks(BlockType::Iq4Nl),
        other => {
            let known = OTHER_TYPES.iter().find(|(id, _)| *id == other);
            let kind = known.map_or_else(|| other.to_string(), |(_, name)| (*name).to_owned());
            return Err(Error::needs_llama_cpp(format!("the block type {kind} (in `{}`)", entry.name)));
        }
    })
}

/// The names of GGML's types that are not read, for the error.
const OTHER_TYPES: [(u32, &str); 24] = [
    (9, "Q8_1"),
    (10, "Q2_K"),
    (11, "Q3_K"),
    (15, "Q8_K"),
    (16, "IQ2_XXS"),
    (17, "IQ2_XS"),
    (18, "IQ3_XXS"),
    (19, "IQ1_S"),
    (21, "IQ3_S"),
    (22, "IQ2_S"),
    (23, "IQ4_XS"),
    (24, "I8"),
    (25, "I16"),
    (26, "I32"),
    (27, "I64"),
    (28, "F64"),
    (29, "IQ1_M"),
    (34, "TQ1_0"),
    (35, "TQ2_0"),
    (39, "MXFP4"),
    (40, "NVFP4"),
    (41, "Q1_0"),
    (42, "Q2_0"),
    (43, "F8_E4M3"),
];
