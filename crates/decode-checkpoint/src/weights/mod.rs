mod blocks;
mod file;
mod matrix;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use decode_files::names;

pub use self::blocks::BlockType;
use self::file::Entry;
pub(crate) use self::file::WeightFile;
pub use self::matrix::{Dtype, Matrix};
pub(crate) use self::matrix::{Storage, paired_place};
use crate::{Error, Result};

/// The tensors of a folder that have not been given a place yet, by name.
pub(crate) struct Tensors(BTreeMap<String, (Arc<WeightFile>, Entry)>);

impl Tensors {
    /// Reads the headers. Names lose `prefix`, which a model saved without its head does not have.
    pub(crate) fn open(folder: &Path, prefix: &str) -> Result<Self> {
        let mut tensors = BTreeMap::new();
        for name in names::weights(folder)? {
            let file = Arc::new(WeightFile::open(&folder.join(name))?);
            for (name, entry) in file.entries()? {
                let short = name.strip_prefix(prefix).unwrap_or(&name).to_owned();
                if tensors.insert(short, (file.clone(), entry)).is_some() {
                    return Err(Error::malformed(&file.path, format!("tensor `{name}` is stored twice")));
                }
            }
        }
        Ok(Self(tensors))
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(crate) fn matrix(&mut self, name: &str, rows: usize, cols: usize) -> Result<Matrix> {
        let (file, offset, dtype) = self.take(name, &[rows, cols])?;
        Ok(Matrix::new(file, offset, Storage::Plain(dtype), rows, cols))
    }

    pub(crate) fn vector(&mut self, name: &str, len: usize) -> Result<Vec<f32>> {
        let (file, offset, dtype) = self.take(name, &[len])?;
        Matrix::new(file, offset, Storage::Plain(dtype), 1, len).to_f32()
    }

    /// Refuses a weight left over among the layers, as the model would silently run without it.
    pub(crate) fn check_all_taken(&self, layer_prefix: &str) -> Result<()> {
        const BUFFERS: [&str; 3] = [".rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias"];
        let is_weight = |name: &&String| name.starts_with(layer_prefix) && !BUFFERS.iter().any(|b| name.ends_with(b));
        self.0.keys().find(is_weight).map_or(Ok(()), |name| Err(Error::UnexpectedTensor { name: name.clone() }))
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<(Arc<WeightFile>, u64, Dtype)> {
        let (file, entry) = self.0.remove(name).ok_or_else(|| Error::MissingTensor { name: name.into() })?;
        let dtype = match entry.dtype.as_str() {
            "F32" => Dtype::F32,
            "F16" => Dtype::F16,
            "BF16" => Dtype::Bf16,
            other => return Err(Error::unsupported(format!("{other} numbers in `{name}` (not F32, F16 or BF16)"))),
        };
        if entry.shape != shape {
            return Err(Error::WrongShape { name: name.into(), expected: shape.to_vec(), actual: entry.shape });
        }
        let [start, end] = entry.data_offsets;
        let needed = shape.iter().fold(dtype.size() as u64, |bytes, &size| bytes.saturating_mul(size as u64));
        if end - start != needed {
            let problem = format!("`{name}` has {} bytes and its shape needs {needed}", end - start);
            return Err(Error::malformed(&file.path, problem));
        }
        Ok((file, start, dtype))
    }
}
