//! Reads rows of a checkpoint's matrix in the format that they will be packed in.

use std::ops::Range;

use decode_checkpoint::{Dtype, Matrix};
use fearless_simd::Level;
use half::slice::HalfFloatSliceExt;

use super::quantise::quantise_row;
use super::rewrite;
use crate::kernels::Format;
use crate::kernels::quantised::BlockFormat;
use crate::{Error, Quantization};

/// How a matrix gets from the file to its panels.
#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Floats(Format),
    Blocks(BlockFormat),
    Quantised(Format, Quantization),
}

/// What the panels hold.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stored {
    Floats(Format),
    Blocks(BlockFormat),
}

/// What a thread reuses from one read to the next.
#[derive(Default)]
pub(super) struct Buffers {
    read: Vec<u8>,
    row: Vec<f32>,
    halves: Vec<half::f16>,
    blocks: Vec<u8>,
}

impl Source {
    pub(super) fn new(matrix: &Matrix, quantization: Option<Quantization>) -> Result<Self, Error> {
        match (matrix.block_type(), quantization) {
            (Some(stored), Some(_)) => Err(Error::AlreadyQuantized { stored }),
            (Some(stored), None) => {
                // A type with no kernel is read as f32, and held in 8 bits.
                Ok(BlockFormat::of(stored).map_or(Self::Quantised(Format::F32, Quantization::Q8_0), Self::Blocks))
            }
            (None, _) => {
                let format = match matrix.dtype() {
                    Dtype::F32 => Format::F32,
                    Dtype::F16 => Format::F16,
                    Dtype::Bf16 => Format::Bf16,
                    other => return Err(Error::unsupported(other)),
                };
                Ok(quantization.map_or(Self::Floats(format), |quantization| Self::Quantised(format, quantization)))
            }
        }
    }

    pub(super) fn stored(self) -> Stored {
        match self {
            Self::Floats(format) => Stored::Floats(format),
            Self::Blocks(format) => Stored::Blocks(format),
            Self::Quantised(_, Quantization::Q8_0) => Stored::Blocks(BlockFormat::Q8_0),
            Self::Quantised(_, Quantization::Q4_0) => Stored::Blocks(BlockFormat::Q4_0),
        }
    }

    /// `rows` of `matrix`, one after another.
    pub(super) fn read<'a>(
        self,
        level: Level,
        matrix: &Matrix,
        rows: Range<usize>,
        buffers: &'a mut Buffers,
    ) -> Result<&'a [u8], Error> {
        let Buffers { read, row, halves, blocks } = buffers;
        match self {
            Self::Floats(_) => {
                matrix.read_rows(rows, read)?;
                Ok(read)
            }
            Self::Blocks(format) => {
                matrix.read_blocks(rows, read)?;
                Ok(rewrite::for_kernel(format, read, blocks))
            }
            Self::Quantised(format, quantization) => {
                matrix.read_rows(rows, read)?;
                blocks.clear();
                for bytes in read.chunks_exact(matrix.cols() * format.bytes_per_weight()) {
                    widen(format, bytes, halves, row);
                    quantise_row(level, quantization, row, blocks);
                }
                Ok(blocks)
            }
        }
    }
}

/// Replaces `row` with the little-endian numbers in `bytes`.
fn widen(format: Format, bytes: &[u8], halves: &mut Vec<half::f16>, row: &mut Vec<f32>) {
    row.clear();
    match format {
        Format::F32 => row.extend(bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))),
        Format::Bf16 => {
            row.extend(
                bytes.as_chunks().0.iter().map(|&bytes| f32::from_bits(u32::from(u16::from_le_bytes(bytes)) << 16)),
            );
        }
        Format::F16 => {
            halves.clear();
            halves.extend(bytes.as_chunks().0.iter().map(|&bytes| half::f16::from_le_bytes(bytes)));
            row.resize(halves.len(), 0.0);
            halves.convert_to_f32_slice(row);
        }
    }
}
