use std::ops::Range;
use std::sync::Arc;

use half::{bf16, f16};

use super::file::WeightFile;
use crate::{Error, Result};

/// How a tensor's numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dtype {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    Bf16,
}

impl Dtype {
    /// Bytes per number.
    pub fn size(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }

    fn widen(self, bytes: &[u8], values: &mut Vec<f32>) {
        match self {
            Self::F32 => values.extend(bytes.as_chunks().0.iter().map(|&b| f32::from_le_bytes(b))),
            Self::F16 => values.extend(bytes.as_chunks().0.iter().map(|&b| f16::from_le_bytes(b).to_f32())),
            Self::Bf16 => values.extend(bytes.as_chunks().0.iter().map(|&b| bf16::from_le_bytes(b).to_f32())),
        }
    }
}

/// A view of a matrix in a weights file, with one row per output and one column per input however it is stored.
///
/// It holds an open file and no numbers, so it is cheap to clone, and threads can read it at once.
#[derive(Clone, Debug)]
pub struct Matrix {
    file: Arc<WeightFile>,
    /// Where the first number is, in bytes.
    offset: u64,
    dtype: Dtype,
    rows: usize,
    cols: usize,
    /// If the file holds the matrix column by column, how many numbers lie from one column to the next.
    column_stride: Option<usize>,
}

impl Matrix {
    pub(super) fn new(file: Arc<WeightFile>, offset: u64, dtype: Dtype, rows: usize, cols: usize) -> Self {
        Self { file, offset, dtype, rows, cols, column_stride: None }
    }

    /// The transpose of some columns of a matrix that is stored row by row.
    pub(crate) fn columns_as_rows(&self, columns: Range<usize>) -> Self {
        Self {
            offset: self.offset + (columns.start * self.dtype.size()) as u64,
            rows: columns.len(),
            cols: self.rows,
            column_stride: Some(self.cols),
            ..self.clone()
        }
    }

    /// The number of outputs.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of inputs.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// How the numbers are stored.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// Replaces `bytes` with `rows`, one after another, as little-endian numbers of the stored [`dtype`](Self::dtype).
    pub fn read_rows(&self, rows: Range<usize>, bytes: &mut Vec<u8>) -> Result<()> {
        if rows.start > rows.end || rows.end > self.rows {
            return Err(Error::RowsOutOfRange { range: rows, rows: self.rows });
        }
        let row_bytes = self.cols * self.dtype.size();
        bytes.resize(rows.len() * row_bytes, 0);
        match (self.column_stride, self.dtype) {
            _ if rows.is_empty() => Ok(()),
            (None, _) => self.file.read_at(self.offset + rows.start as u64 * row_bytes as u64, bytes),
            (Some(stride), Dtype::F32) => self.gather::<4>(rows, stride, bytes.as_chunks_mut().0),
            (Some(stride), Dtype::F16 | Dtype::Bf16) => self.gather::<2>(rows, stride, bytes.as_chunks_mut().0),
        }
    }

    /// Reads rows of a matrix that is stored by columns, a band of columns at a time so that writes fill cache lines.
    fn gather<const SIZE: usize>(&self, rows: Range<usize>, stride: usize, out: &mut [[u8; SIZE]]) -> Result<()> {
        const BAND: usize = 32;
        let mut band = vec![[0; SIZE]; BAND * rows.len()];
        for first in (0..self.cols).step_by(BAND) {
            let columns = first..self.cols.min(first + BAND);
            for (column, piece) in columns.clone().zip(band.chunks_exact_mut(rows.len())) {
                let index = column as u64 * stride as u64 + rows.start as u64;
                self.file.read_at(self.offset + index * SIZE as u64, piece.as_flattened_mut())?;
            }
            for (index, row) in out.chunks_exact_mut(self.cols).enumerate() {
                for (number, piece) in row[columns.clone()].iter_mut().zip(band.chunks_exact(rows.len())) {
                    *number = piece[index];
                }
            }
        }
        Ok(())
    }

    /// The whole matrix, row by row.
    pub fn to_f32(&self) -> Result<Vec<f32>> {
        const PIECE: usize = 512;
        let (mut values, mut bytes) = (Vec::with_capacity(self.rows * self.cols), Vec::new());
        for first in (0..self.rows).step_by(PIECE) {
            self.read_rows(first..self.rows.min(first + PIECE), &mut bytes)?;
            self.dtype.widen(&bytes, &mut values);
        }
        Ok(values)
    }

    /// Whether the two have the same numbers in a few rows spread over them. Both have the same shape.
    pub(crate) fn looks_like(&self, other: &Self) -> Result<bool> {
        let sample = |matrix: &Self| {
            let (mut values, mut bytes) = (Vec::new(), Vec::new());
            for row in (0..matrix.rows).rev().step_by(matrix.rows.div_ceil(64)) {
                matrix.read_rows(row..row + 1, &mut bytes)?;
                matrix.dtype.widen(&bytes, &mut values);
            }
            Ok::<_, Error>(values)
        };
        Ok(sample(self)? == sample(other)?)
    }
}
