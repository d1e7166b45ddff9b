//! A checkpoint's matrices on a device, at the width at which they are stored.

use burn_cubecl::cubecl::prelude::Client;
use burn_cubecl::cubecl::server::Handle;
use decode_checkpoint::{self as checkpoint, Dtype};
use half::f16;

use super::call::DeviceCall;
use super::gpu::Gpu;
use super::kernels::numbers::Format;
use super::kernels::rows::{self, Key, Table};
use crate::{Error, Result};

/// The bytes that are read and sent at a time, so that the host never holds a whole matrix.
const BAND_BYTES: usize = 8 << 20;
/// With more rows, a piece could need more cubes than a device launches.
const MOST_ROWS: usize = 1 << 18;

/// How the rows of several matrices make one.
#[derive(Clone, Copy, Debug)]
pub(super) enum Joining {
    /// One matrix after another.
    Stacked,
    /// A row of each in turn. They have one shape.
    Alternating,
}

impl Joining {
    /// Joins lists of equal rows, each of `row_len` items.
    pub(super) fn join<T: Copy>(self, mut lists: Vec<Vec<T>>, row_len: usize) -> Vec<T> {
        match self {
            _ if lists.len() == 1 => lists.remove(0),
            Self::Stacked => lists.concat(),
            Self::Alternating => {
                let mut joined = Vec::with_capacity(lists.len() * lists[0].len());
                for start in (0..lists[0].len()).step_by(row_len) {
                    for list in &lists {
                        joined.extend_from_slice(&list[start..start + row_len]);
                    }
                }
                joined
            }
        }
    }
}

/// A matrix in pieces of whole rows, each within the device's largest buffer. Clones share the buffers.
#[derive(Clone)]
pub(super) struct Matrix {
    pieces: Vec<Handle>,
    piece_rows: usize,
    rows: usize,
    cols: usize,
    format: Format,
}

impl Matrix {
    pub(super) fn load(gpu: &Gpu, matrix: &checkpoint::Matrix) -> Result<Self> {
        Self::join(gpu, &[matrix], Joining::Stacked, gpu.largest_buffer())
    }

    pub(super) fn join(gpu: &Gpu, parts: &[&checkpoint::Matrix], joining: Joining, piece_bytes: usize) -> Result<Self> {
        let format = common_format(parts);
        let (rows, cols) = (parts.iter().map(|part| part.rows()).sum::<usize>(), parts[0].cols());
        let row_bytes = cols * format.size();
        // An even number, so that a gate stays beside its partner.
        let piece_rows = (piece_bytes / row_bytes).clamp(2, MOST_ROWS) & !1;
        let reserve = |first: usize| gpu.reserve("the weights", piece_rows.min(rows - first) * row_bytes);
        let pieces = (0..rows).step_by(piece_rows).map(reserve).collect::<Result<_>>()?;
        let matrix = Self { pieces, piece_rows, rows, cols, format };

        let band_rows = (BAND_BYTES / row_bytes).max(1);
        let mut written = 0;
        let at_once = match joining {
            Joining::Stacked => 1,
            Joining::Alternating => parts.len(),
        };
        for together in parts.chunks(at_once) {
            let part_rows = together[0].rows();
            for first in (0..part_rows).step_by(band_rows) {
                let band = first..part_rows.min(first + band_rows);
                let bands = together.iter().map(|part| read_rows(part, band.clone(), format));
                matrix.write_rows(gpu, written, joining.join(bands.collect::<Result<_>>()?, row_bytes));
                written += band.len() * together.len();
            }
        }
        Ok(matrix)
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    pub(super) fn format(&self) -> Format {
        self.format
    }

    fn write_rows(&self, gpu: &Gpu, mut first: usize, mut bytes: Vec<u8>) {
        let row_bytes = self.cols * self.format.size();
        while !bytes.is_empty() {
            let (piece, within) = (first / self.piece_rows, first % self.piece_rows);
            let rest = bytes.split_off(bytes.len().min((self.piece_rows - within) * row_bytes));
            first += bytes.len() / row_bytes;
            gpu.write(&self.pieces[piece], within * row_bytes, std::mem::replace(&mut bytes, rest));
        }
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = Table<'_>> {
        self.pieces.iter().enumerate().map(|(index, weights)| {
            let first = index * self.piece_rows;
            let rows = self.piece_rows.min(self.rows - first);
            Table { weights, format: self.format, first, rows, width: self.cols }
        })
    }

    pub(super) fn look_up(&self, client: &Client, key: Key, call: &DeviceCall, states: &Handle) {
        for table in self.tables() {
            rows::look_up(client, &table, key, call, states);
        }
    }
}

/// The format in which a matrix is kept. A quantised one is kept in `f16`, which adds far less error than it has.
fn kept_format(matrix: &checkpoint::Matrix) -> Format {
    match matrix.dtype() {
        _ if matrix.block_type().is_some() => Format::F16,
        Dtype::F16 => Format::F16,
        Dtype::Bf16 => Format::Bf16,
        _ => Format::F32,
    }
}

fn common_format(parts: &[&checkpoint::Matrix]) -> Format {
    let first = kept_format(parts[0]);
    if parts.iter().all(|part| kept_format(part) == first) { first } else { Format::F32 }
}

fn read_rows(matrix: &checkpoint::Matrix, rows: std::ops::Range<usize>, format: Format) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    matrix.read_rows(rows, &mut bytes)?;
    let widen = |to_f32: fn([u8; 2]) -> f32| bytes.as_chunks().0.iter().flat_map(move |&b| to_f32(b).to_le_bytes());
    Ok(match (matrix.dtype(), format) {
        (Dtype::F32, Format::F32) | (Dtype::F16, Format::F16) | (Dtype::Bf16, Format::Bf16) => return Ok(bytes),
        (Dtype::F32, Format::F16) => {
            bytes.as_chunks().0.iter().flat_map(|&b| f16::from_f32(f32::from_le_bytes(b)).to_le_bytes()).collect()
        }
        (Dtype::F16, Format::F32) => widen(|bytes| f16::from_le_bytes(bytes).to_f32()).collect(),
        (Dtype::Bf16, Format::F32) => widen(|bytes| half::bf16::from_le_bytes(bytes).to_f32()).collect(),
        (dtype, _) => return Err(Error::Unsupported { what: format!("weights in {dtype:?}") }),
    })
}
