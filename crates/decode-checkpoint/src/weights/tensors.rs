use std::collections::BTreeMap;
use std::path::PathBuf;

use decode_core::TokenId;
use decode_files::FileError;

use super::file::Place;
use super::layout::{Layout, Order};
use super::storage::Storage;
use super::{BlockType, Matrix};
use crate::{Error, Result};

/// The tensors of a model that have not been given a place yet, by their stored names.
#[derive(Default)]
pub(crate) struct Tensors {
    /// The GGUF file that they are in, or `None` for safetensors.
    pub(super) gguf: Option<PathBuf>,
    pub(super) left: BTreeMap<String, Tensor>,
}

/// A tensor that lies wholly within its file.
pub(super) struct Tensor {
    pub(super) place: Place,
    /// The name of its type, if that is not a number that we read.
    pub(super) storage: Result<Storage, String>,
    /// The slowest dimension first.
    pub(super) shape: Vec<usize>,
}

impl Tensors {
    pub(crate) fn are_gguf(&self) -> bool {
        self.gguf.is_some()
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.left.contains_key(name)
    }

    pub(crate) fn len(&self) -> usize {
        self.left.len()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.left.keys().map(String::as_str)
    }

    /// Moves out the tensors that `is_wanted` names.
    pub(crate) fn split_off(&mut self, is_wanted: impl Fn(&str) -> bool) -> Self {
        let (wanted, others) = std::mem::take(&mut self.left).into_iter().partition(|(name, _)| is_wanted(name));
        self.left = others;
        Self { gguf: self.gguf.clone(), left: wanted }
    }

    /// Passes over the tensors that `is_unused` names.
    pub(crate) fn discard(&mut self, is_unused: impl Fn(&str) -> bool) {
        self.left.retain(|name, _| !is_unused(name));
    }

    /// Refuses a tensor that is left over, as the model would silently run without it.
    pub(crate) fn check_all_taken(&self) -> Result<()> {
        match self.left.keys().next() {
            None => Ok(()),
            Some(name) => Err(Error::UnexpectedTensor { name: name.clone() }),
        }
    }

    /// The numbers of a tensor of any length, if it is there.
    pub(crate) fn whole_vector(&mut self, name: &str) -> Result<Option<Vec<f32>>> {
        let Some(&len) = self.left.get(name).and_then(|tensor| tensor.shape.last()).filter(|&&len| len > 0) else {
            return Ok(None);
        };
        self.stack(name, 1, 1, len)?[0].to_f32().map(Some)
    }

    /// Whole numbers from a safetensors file. One that is no id becomes the largest.
    pub(crate) fn token_ids(&mut self, name: &str, len: usize) -> Result<Vec<TokenId>> {
        let Tensor { place, storage, .. } = self.take(name, &[len])?;
        let size = match storage.err().as_deref() {
            Some("I64" | "U64") => 8,
            Some("I32" | "U32") => 4,
            _ => return Err(Error::unsupported(format!("token ids that are not I32 or I64 (in `{name}`)"))),
        };
        let mut bytes = vec![0; len * size];
        place.read(&mut bytes)?;
        let number = |bytes: &[u8]| bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
        Ok(bytes.chunks_exact(size).map(|bytes| number(bytes).try_into().unwrap_or(TokenId::MAX)).collect())
    }

    /// `count` matrices that are stored one after another, row by row.
    pub(crate) fn stack(&mut self, name: &str, count: usize, rows: usize, cols: usize) -> Result<Vec<Matrix>> {
        let (place, storage) = self.take_numbers(name, &[count, rows, cols])?;
        Ok(split(Layout::Rows(place), storage, count, rows, cols))
    }

    /// The same, stored column by column. Only safetensors files do that, so they are not quantised.
    pub(crate) fn transposed(&mut self, name: &str, count: usize, rows: usize, cols: usize) -> Result<Vec<Matrix>> {
        let (place, storage) = self.take_numbers(name, &[count, cols, rows])?;
        let size = storage.bytes(1);
        let layout = |index| Layout::Columns { start: place.after(index, rows * cols * size), stride: rows, size };
        Ok((0..count).map(|index| Matrix::new(layout(index), storage, rows, cols)).collect())
    }

    /// The same, stored as the MXFP4 codes in `NAME_blocks` and the exponents in `NAME_scales`.
    pub(crate) fn mxfp4(&mut self, name: &str, count: usize, rows: usize, cols: usize) -> Result<Vec<Matrix>> {
        let block_type = BlockType::Mxfp4;
        if !cols.is_multiple_of(block_type.numbers()) {
            return Err(Error::unsupported(format!("MXFP4 rows of {cols} numbers (in `{name}_blocks`)")));
        }
        let mut take_bytes = |name: String, shape: &[usize]| match self.take(&name, shape)? {
            Tensor { place, storage: Err(kind), .. } if kind == "U8" => Ok(place),
            _ => Err(Error::unsupported(format!("MXFP4 that is not stored as U8 (in `{name}`)"))),
        };
        let blocks = cols / block_type.numbers();
        let codes = take_bytes(format!("{name}_blocks"), &[count, rows, blocks, 16])?;
        let exponents = take_bytes(format!("{name}_scales"), &[count, rows, blocks])?;
        Ok(split(Layout::SplitMxfp4 { codes, exponents }, Storage::Blocks(block_type), count, rows, cols))
    }

    fn take_numbers(&mut self, name: &str, shape: &[usize]) -> Result<(Place, Storage)> {
        let Tensor { place, storage, shape: actual } = self.take(name, shape)?;
        let storage =
            storage.map_err(|kind| Error::unsupported(format!("{kind} numbers in `{name}` (not F32, F16 or BF16)")))?;
        if shape.last().is_some_and(|cols| !cols.is_multiple_of(storage.block().0)) {
            return Err(self.wrong_shape(name, shape.to_vec(), actual));
        }
        Ok((place, storage))
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let tensor = self.left.remove(name).ok_or_else(|| Error::MissingTensor { name: name.into() })?;
        // Files differ in the dimensions of 1 that they keep.
        let without_ones = |shape: &[usize]| shape.iter().copied().filter(|&size| size != 1).collect::<Vec<_>>();
        if without_ones(shape) != without_ones(&tensor.shape) {
            return Err(self.wrong_shape(name, without_ones(shape), tensor.shape));
        }
        Ok(tensor)
    }

    fn wrong_shape(&self, name: &str, expected: Vec<usize>, actual: Vec<usize>) -> Error {
        match &self.gguf {
            Some(path) => {
                Error::malformed(path, format!("tensor `{name}` has shape {actual:?} and the keys need {expected:?}"))
            }
            None => Error::WrongShape { name: name.into(), expected, actual },
        }
    }
}

fn split(layout: Layout, storage: Storage, count: usize, rows: usize, cols: usize) -> Vec<Matrix> {
    let whole = Matrix::new(layout, storage, count * rows, cols);
    (0..count).map(|index| whole.view(index * rows, rows, Order::Plain)).collect()
}
