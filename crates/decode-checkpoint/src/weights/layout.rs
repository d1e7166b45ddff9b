//! The ways in which files lay out a matrix.

use std::ops::Range;

use super::file::Place;
use crate::Result;

/// Where the numbers of a stored matrix are.
#[derive(Clone, Debug)]
pub(super) enum Layout {
    Rows(Place),
    /// Column by column, with `stride` numbers of `size` bytes from one to the next.
    Columns {
        start: Place,
        stride: usize,
        size: usize,
    },
    /// MXFP4 as safetensors files hold it: 16 bytes of codes for each block, and its exponent in another tensor.
    SplitMxfp4 {
        codes: Place,
        exponents: Place,
    },
}

impl Layout {
    /// Fills `out` with `rows`, one after another. There is at least one.
    pub(super) fn read(&self, rows: Range<usize>, out: &mut [u8]) -> Result<()> {
        let row_bytes = out.len() / rows.len();
        match self {
            Self::Rows(start) => start.after(rows.start, row_bytes).read(out),
            Self::Columns { start, stride, size: 4 } => gather::<4>(start, *stride, rows, out.as_chunks_mut().0),
            Self::Columns { start, stride, .. } => gather::<2>(start, *stride, rows, out.as_chunks_mut().0),
            Self::SplitMxfp4 { codes, exponents } => {
                let first = rows.start * (row_bytes / 17);
                join_mxfp4(&codes.after(first, 16), &exponents.after(first, 1), out.as_chunks_mut().0)
            }
        }
    }
}

/// Reads rows of a matrix that is stored by columns, a band of columns at a time so that writes fill cache lines.
fn gather<const SIZE: usize>(start: &Place, stride: usize, rows: Range<usize>, out: &mut [[u8; SIZE]]) -> Result<()> {
    /// A cache line of 16-bit numbers.
    const BAND: usize = 32;
    let (start, cols) = (start.after(rows.start, SIZE), out.len() / rows.len());
    let mut band = vec![[0; SIZE]; BAND * rows.len()];
    for first in (0..cols).step_by(BAND) {
        let columns = first..cols.min(first + BAND);
        for (column, piece) in columns.clone().zip(band.chunks_exact_mut(rows.len())) {
            start.after(column, stride * SIZE).read(piece.as_flattened_mut())?;
        }
        for (index, row) in out.chunks_exact_mut(cols).enumerate() {
            for (number, piece) in row[columns.clone()].iter_mut().zip(band.chunks_exact(rows.len())) {
                *number = piece[index];
            }
        }
    }
    Ok(())
}

/// A stored byte holds two neighbouring codes, and one of GGML's holds codes that are 16 apart.
fn join_mxfp4(codes: &Place, exponents: &Place, blocks: &mut [[u8; 17]]) -> Result<()> {
    let (mut stored_codes, mut stored_exponents) = (vec![[0; 16]; blocks.len()], vec![0; blocks.len()]);
    codes.read(stored_codes.as_flattened_mut())?;
    exponents.read(&mut stored_exponents)?;
    for ((block, codes), exponent) in blocks.iter_mut().zip(stored_codes).zip(stored_exponents) {
        block[0] = exponent;
        for pair in 0..8 {
            let (early, late) = (codes[pair], codes[pair + 8]);
            block[1 + 2 * pair] = (early & 15) | (late << 4);
            block[2 + 2 * pair] = (early >> 4) | (late & 0xf0);
        }
    }
    Ok(())
}

/// Which stored rows a view takes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Order {
    /// Neighbouring rows.
    Plain,
    /// Row `i` of each head is stored just before its row `i + head_dim / 2`.
    Paired { head_dim: usize },
    /// Runs of rows, with as many rows of something else after each.
    Alternating { run: usize },
}

impl Order {
    /// How far from the view's first row its row `row` is stored.
    pub(crate) fn place(self, row: usize) -> usize {
        match self {
            Self::Plain => row,
            Self::Paired { head_dim } => {
                let (within, half) = (row % head_dim, head_dim / 2);
                row - within + within % half * 2 + within / half
            }
            Self::Alternating { run } => row + row / run * run,
        }
    }
}
