use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::layout::{Layout, Order};
use super::storage::Storage;
use super::{BlockType, Dtype};
use crate::{Error, Result};

/// The rows read at once, so that a matrix is never held twice.
const PIECE: usize = 512;

/// A view of a matrix in a weights file, with one row per output and one column per input however it is stored.
///
/// It holds an open file and no numbers, so it is cheap to clone, and threads can read it at once.
#[derive(Clone)]
pub struct Matrix {
    layout: Layout,
    storage: Storage,
    /// The stored row that `order` counts from.
    first: usize,
    order: Order,
    /// Stored rows that take the place of that order.
    chosen: Option<Arc<[usize]>>,
    /// How many rows of that order come before the view's own.
    skipped: usize,
    rows: usize,
    cols: usize,
}

impl Matrix {
    pub(super) fn new(layout: Layout, storage: Storage, rows: usize, cols: usize) -> Self {
        Self { layout, storage, first: 0, order: Order::Plain, chosen: None, skipped: 0, rows, cols }
    }

    /// A view of `rows` rows from `first` on, in a matrix whose own rows are in their stored order.
    pub(crate) fn view(&self, first: usize, rows: usize, order: Order) -> Self {
        debug_assert!(matches!(self.order, Order::Plain));
        Self { first: self.first + self.skipped + first, order, skipped: 0, rows, ..self.clone() }
    }

    /// A view of some of its rows.
    ///
    /// # Panics
    /// If they are not within the matrix.
    #[must_use]
    pub fn some_rows(&self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows, "{rows:?} is not within {} rows", self.rows);
        Self { skipped: self.skipped + rows.start, rows: rows.len(), ..self.clone() }
    }

    /// A view of any of its rows, in any order. Each takes a read of its own.
    ///
    /// # Panics
    /// If one is not within the matrix.
    #[must_use]
    pub fn chosen_rows(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let chosen: Arc<[usize]> = rows.into_iter().map(|row| self.some_rows(row..row + 1).place(0)).collect();
        Self { skipped: 0, rows: chosen.len(), chosen: Some(chosen), ..self.clone() }
    }

    /// Where a row is stored.
    fn place(&self, row: usize) -> usize {
        match &self.chosen {
            Some(chosen) => chosen[self.skipped + row],
            None => self.first + self.order.place(self.skipped + row),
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

    fn read_stored(&self, rows: Range<usize>, bytes: &mut Vec<u8>) -> Result<()> {
        if rows.start > rows.end || rows.end > self.rows {
            return Err(Error::RowsOutOfRange { range: rows, rows: self.rows });
        }
        let row_bytes = self.storage.bytes(self.cols);
        bytes.resize(rows.len() * row_bytes, 0);
        let places = rows.map(|row| self.place(row));
        if self.chosen.is_some() {
            let mut rows = places.zip(bytes.chunks_exact_mut(row_bytes));
            return rows.try_for_each(|(place, row)| self.layout.read(place..place + 1, row));
        }
        let (Some(lowest), Some(highest)) = (places.clone().min(), places.clone().max()) else { return Ok(()) };
        if matches!(self.order, Order::Plain) {
            return self.layout.read(lowest..highest + 1, bytes);
        }
        let mut span = vec![0; (highest + 1 - lowest) * row_bytes];
        self.layout.read(lowest..highest + 1, &mut span)?;
        for (place, row) in places.zip(bytes.chunks_exact_mut(row_bytes)) {
            row.copy_from_slice(&span[(place - lowest) * row_bytes..][..row_bytes]);
        }
        Ok(())
    }

    fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.rows).step_by(PIECE).map(|first| first..self.rows.min(first + PIECE))
    }

    /// The whole matrix, row by row.
    pub fn to_f32(&self) -> Result<Vec<f32>> {
        let (mut values, mut bytes) = (Vec::with_capacity(self.rows * self.cols), Vec::new());
        for rows in self.pieces() {
            self.read_stored(rows, &mut bytes)?;
            self.storage.widen(&bytes, &mut values);
        }
        Ok(values)
    }

    /// Whether the two, which have one shape, are stored as the same bytes. It stops at the first piece that differs.
    pub(crate) fn is_copy_of(&self, other: &Self) -> Result<bool> {
        let (mut own, mut others) = (Vec::new(), Vec::new());
        for rows in self.pieces() {
            self.read_stored(rows.clone(), &mut own)?;
            other.read_stored(rows, &mut others)?;
            if own != others {
                return Ok(false);
            }
        }
        Ok(self.storage == other.storage)
    }
}

impl fmt::Debug for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Matrix").field("rows", &self.rows).field("cols", &self.cols).finish_non_exhaustive()
    }
}
