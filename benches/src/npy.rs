//! Rows of logits in a NumPy file.

use anyhow::{Context, Result};

/// Reads a matrix of `f32` that has at least one row.
pub fn read(path: &str) -> Result<Vec<Vec<f32>>> {
    let file = std::fs::read(path)?;
    let matrix = || {
        let (length, rest) = file.strip_prefix(b"\x93NUMPY\x01\x00")?.split_first_chunk()?;
        let (header, data) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
        let header = str::from_utf8(header).ok().filter(|h| h.contains("'<f4'") && h.contains("_order': False"))?;
        let (rows, width) = header.split_once("'shape': (")?.1.split_once(')')?.0.split_once(", ")?;
        let (rows, width): (usize, usize) = (rows.parse().ok()?, width.parse().ok()?);
        let values: Vec<f32> = data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
        (!values.is_empty() && values.len() == rows.checked_mul(width)?)
            .then(|| values.chunks(width).map(Vec::from).collect())
    };
    matrix().context("it must be a version 1 .npy file of a float32 matrix [rows, vocab] in C order")
}
