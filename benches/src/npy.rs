//! Rows of logits in a NumPy file.

use anyhow::{Result, bail};
use npyz::{NpyFile, Order};

/// Reads a matrix of `f32` that has at least one row.
pub fn read(path: &str) -> Result<Vec<Vec<f32>>> {
    let bytes = std::fs::read(path)?;
    let file = NpyFile::new(&bytes[..])?;
    let (&[1..=u64::MAX, width @ 1..=u64::MAX], Order::C) = (file.shape(), file.order()) else {
        bail!("it must hold a float32 matrix [rows, vocab] in C order");
    };
    Ok(file.into_vec::<f32>()?.chunks(width as usize).map(Vec::from).collect())
}
