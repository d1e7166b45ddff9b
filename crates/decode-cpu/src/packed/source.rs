//! Reads rows of a checkpoint's matrix in the format that they will be packed in.

use std::ops::Range;

use decode_checkpoint::{BlockType, Dtype, Matrix};
use fearless_simd::Level;
use half::slice::HalfFloatSliceExt;

use super::quantise::{quantise_row, widen_iq4_nl};
use crate::kernels::Format;
use crate::kernels::quantised::BlockFormat;
use crate::{Error, Quantization};

/// How a matrix gets from the file to its panels.
#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Floats(Format),
    Blocks(BlockFormat),
    Quantised(Format, Quantization),
    WidenedIq4Nl,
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
            (Some(BlockType::Iq4Nl), None) => Ok(Self::WidenedIq4Nl),
            (Some(stored), None) => {
                let format = BlockFormat::ALL.into_iter().find(|format| format.block_type() == stored);
                format.map(Self::Blocks).ok_or_else(|| Error::unsupported(stored))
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
            Self::Quantised(_, Quantization::Q8_0) | Self::WidenedIq4Nl => Stored::Blocks(BlockFormat::Q8_0),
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
        match matrix.block_type() {
            Some(_) => matrix.read_blocks(rows, read)?,
            None => matrix.read_rows(rows, read)?,
        }
        blocks.clear();
        match self {
            Self::Floats(_) | Self::Blocks(_) => return Ok(read),
            Self::WidenedIq4Nl => widen_iq4_nl(read, blocks),
            Self::Quantised(format, quantization) => {
                for bytes in read.chunks_exact(matrix.cols() * format.bytes_per_weight()) {
                    widen(format, bytes, halves, row);
                    quantise_row(level, quantization, row, blocks);
                }
            }
        }
        Ok(blocks)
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
