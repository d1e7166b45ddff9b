use std::ops::Range;
use std::sync::Arc;

use half::{bf16, f16};

use super::BlockType;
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

/// How a file holds a tensor's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    Plain(Dtype),
    Blocks(BlockType),
}

impl Storage {
    /// How many numbers are stored together, and in how many bytes.
    pub(crate) fn block(self) -> (usize, usize) {
        match self {
            Self::Plain(dtype) => (1, dtype.size()),
            Self::Blocks(block_type) => (block_type.numbers(), block_type.bytes()),
        }
    }

    fn widen(self, bytes: &[u8], values: &mut Vec<f32>) {
        match self {
            Self::Plain(dtype) => dtype.widen(bytes, values),
            Self::Blocks(block_type) => block_type.dequantize(bytes, values),
        }
    }
}

/// The order in which a file holds a matrix.
#[derive(Clone, Copy, Debug)]
enum Layout {
    Rows,
    /// Row by row, with the two halves of each head interleaved, as [`paired_place`] says.
    PairedRows {
        head_dim: usize,
    },
    /// Column by column, with `stride` numbers from one to the next. Blocks are never stored so.
    Columns {
        stride: usize,
    },
}

/// Where a row is stored if row `i` of each head is followed by row `i + head_dim / 2`.
pub(crate) fn paired_place(row: usize, head_dim: usize) -> usize {
    let (within, half) = (row % head_dim, head_dim / 2);
    row - within + within % half * 2 + within / half
}

/// A view of a matrix in a weights file, with one row per output and one column per input however it is stored.
///
/// It holds an open file and no numbers, so it is cheap to clone, and threads can read it at once.
#[derive(Clone, Debug)]
pub struct Matrix {
    file: Arc<WeightFile>,
    /// Where the first number is, in bytes.
    offset: u64,
    storage: Storage,
    rows: usize,
    cols: usize,
    layout: Layout,
}

impl Matrix {
    pub(crate) fn new(file: Arc<WeightFile>, offset: u64, storage: Storage, rows: usize, cols: usize) -> Self {
        Self { file, offset, storage, rows, cols, layout: Layout::Rows }
    }

    /// Some rows of a matrix that is stored row by row.
    pub(crate) fn some_rows(&self, rows: Range<usize>) -> Self {
        Self { offset: self.row_offset(rows.start), rows: rows.len(), ..self.clone() }
    }

    /// The matrix whose rows these are, if each is at its [`paired_place`]. They are whole heads of an even width.
    pub(crate) fn stored_in_pairs(self, head_dim: usize) -> Self {
        Self { layout: Layout::PairedRows { head_dim }, ..self }
    }

    /// The transpose of some columns of a matrix that is stored row by row.
    pub(crate) fn columns_as_rows(&self, columns: Range<usize>) -> Self {
        Self {
            offset: self.offset + (columns.start * self.dtype().size()) as u64,
            rows: columns.len(),
            cols: self.rows,
            layout: Layout::Columns { stride: self.cols },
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

    /// The numbers that [`read_rows`](Self::read_rows) gives: those stored, or `F32` if the matrix is quantised.
    pub fn dtype(&self) -> Dtype {
        match self.storage {
            Storage::Plain(dtype) => dtype,
            Storage::Blocks(_) => Dtype::F32,
        }
    }

    /// How the matrix is quantised, if it is. Each row is then a whole number of blocks.
    pub fn block_type(&self) -> Option<BlockType> {
        match self.storage {
            Storage::Plain(_) => None,
            Storage::Blocks(block_type) => Some(block_type),
        }
    }

    /// Replaces `bytes` with `rows`, one after another, as little-endian numbers of [`dtype`](Self::dtype).
    pub fn read_rows(&self, rows: Range<usize>, bytes: &mut Vec<u8>) -> Result<()> {
        self.read_stored(rows, bytes)?;
        if let Some(block_type) = self.block_type() {
            let mut values = Vec::new();
            block_type.dequantize(bytes, &mut values);
            bytes.clear();
            bytes.extend(values.into_iter().flat_map(f32::to_le_bytes));
        }
        Ok(())
    }

    /// Replaces `bytes` with the blocks of `rows`, one row after another, in GGML's format.
    ///
    /// It is an error if the matrix has no [`block_type`](Self::block_type).
    pub fn read_blocks(&self, rows: Range<usize>, bytes: &mut Vec<u8>) -> Result<()> {
        self.block_type().ok_or(Error::NotQuantized)?;
        self.read_stored(rows, bytes)
    }

    fn row_bytes(&self) -> usize {
        let (numbers, bytes) = self.storage.block();
        self.cols / numbers * bytes
    }

    fn row_offset(&self, row: usize) -> u64 {
        self.offset + row as u64 * self.row_bytes() as u64
    }

    fn read_stored(&self, rows: Range<usize>, bytes: &mut Vec<u8>) -> Result<()> {
        if rows.start > rows.end || rows.end > self.rows {
            return Err(Error::RowsOutOfRange { range: rows, rows: self.rows });
        }
        bytes.resize(rows.len() * self.row_bytes(), 0);
        match self.layout {
            _ if rows.is_empty() => Ok(()),
            Layout::Rows => self.file.read_at(self.row_offset(rows.start), bytes),
            Layout::PairedRows { head_dim } => self.unpair(rows, head_dim, bytes),
            Layout::Columns { stride } => match self.dtype() {
                Dtype::F32 => self.gather::<4>(rows, stride, bytes.as_chunks_mut().0),
                Dtype::F16 | Dtype::Bf16 => self.gather::<2>(rows, stride, bytes.as_chunks_mut().0),
            },
        }
    }

    /// Reads the whole heads that `rows` touch, and picks the rows out of them.
    fn unpair(&self, rows: Range<usize>, head_dim: usize, out: &mut [u8]) -> Result<()> {
        let (first, row_bytes) = (rows.start - rows.start % head_dim, self.row_bytes());
        let mut heads = vec![0; (rows.end.next_multiple_of(head_dim) - first) * row_bytes];
        self.file.read_at(self.row_offset(first), &mut heads)?;
        for (row, bytes) in rows.zip(out.chunks_exact_mut(row_bytes)) {
            bytes.copy_from_slice(&heads[(paired_place(row, head_dim) - first) * row_bytes..][..row_bytes]);
        }
        Ok(())
    }

    /// Reads rows of a matrix that is stored by columns, a band of columns at a time so that writes fill cache lines.
    fn gather<const SIZE: usize>(&self, rows: Range<usize>, stride: usize, out: &mut [[u8; SIZE]]) -> Result<()> {
        /// A cache line of 16-bit numbers.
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
        /// The rows read at once, so that the matrix is never held twice.
        const PIECE: usize = 512;
        let (mut values, mut bytes) = (Vec::with_capacity(self.rows * self.cols), Vec::new());
        for first in (0..self.rows).step_by(PIECE) {
            self.read_stored(first..self.rows.min(first + PIECE), &mut bytes)?;
            self.storage.widen(&bytes, &mut values);
        }
        Ok(values)
    }

    /// Whether the two have the same numbers in a few rows spread over them. Both have the same shape.
    pub(crate) fn looks_like(&self, other: &Self) -> Result<bool> {
        /// Matrices that were trained apart differ in nearly every row, and reading these takes no time.
        const SAMPLED_ROWS: usize = 64;
        let sample = |matrix: &Self| {
            let (mut values, mut bytes) = (Vec::new(), Vec::new());
            for row in (0..matrix.rows).rev().step_by(matrix.rows.div_ceil(SAMPLED_ROWS)) {
                matrix.read_stored(row..row + 1, &mut bytes)?;
                matrix.storage.widen(&bytes, &mut values);
            }
            Ok::<_, Error>(values)
        };
        Ok(sample(self)? == sample(other)?)
    }
}
