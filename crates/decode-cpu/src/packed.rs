//! A matrix of weights, laid out for streaming.

use std::ops::Range;

use decode_checkpoint::{Dtype, Matrix};
use fearless_simd::Level;
use rayon::prelude::*;

use crate::Error;
use crate::activations::{Activations, Line};
use crate::kernels::{self, Format};

/// Outputs read from the file at once while packing, so that little is held twice.
const PIECE: usize = 128;

/// A matrix cut into panels of neighbouring outputs, and where those lie in the model's memory. Outputs are padded
/// with zeros to a multiple of 32, and inputs to a multiple of 16.
#[derive(Clone, Debug)]
pub(crate) struct Packed {
    format: Format,
    outputs: usize,
    /// The outputs in one panel.
    width: usize,
    panel_bytes: usize,
    bytes: Range<usize>,
    bias: Vec<Line>,
}

impl Packed {
    /// Gives `matrix` the place that starts at byte `start`.
    pub(crate) fn place(matrix: &Matrix, bias: Option<&[f32]>, width: usize, start: usize) -> Result<Self, Error> {
        let format = match matrix.dtype() {
            Dtype::F32 => Format::F32,
            Dtype::F16 => Format::F16,
            Dtype::Bf16 => Format::Bf16,
            other => return Err(Error::unsupported(other)),
        };
        let outputs = matrix.rows().next_multiple_of(32);
        let panel_bytes = width * matrix.cols().next_multiple_of(16) * format.bytes_per_weight();
        let bytes = start..start + outputs / width * panel_bytes;
        Ok(Self { format, outputs, width, panel_bytes, bytes, bias: Line::split(bias.unwrap_or_default()) })
    }

    pub(crate) fn end(&self) -> usize {
        self.bytes.end
    }

    /// Reads `matrix` into its place in `memory`.
    pub(crate) fn pack(&self, matrix: &Matrix, memory: &mut [u8]) -> Result<(), Error> {
        let row_bytes = matrix.cols() * self.format.bytes_per_weight();
        let pieces = memory[self.bytes.clone()].par_chunks_mut(PIECE / self.width * self.panel_bytes).enumerate();
        pieces.try_for_each_init(Vec::new, |stored, (piece, panels)| {
            matrix.read_rows(piece * PIECE..matrix.rows().min((piece + 1) * PIECE), stored)?;
            for (panel, rows) in panels.chunks_mut(self.panel_bytes).zip(stored.chunks(self.width * row_bytes)) {
                match self.format {
                    Format::F16 => transpose::<2>(rows, row_bytes, panel, self.width),
                    Format::F32 | Format::Bf16 => transpose::<4>(rows, row_bytes, panel, self.width),
                }
            }
            Ok(())
        })
    }

    /// Adds the weights of one output to `values`: a lookup in an embedding.
    pub(crate) fn add_row(&self, memory: &[u8], output: usize, values: &mut [f32]) {
        let panel = self.panel(memory, output / self.width);
        for (input, value) in values.iter_mut().enumerate() {
            *value += self.format.weight(panel, self.width, input, output % self.width);
        }
    }

    /// Shapes `output` for a product with `rows` rows, and splits it into the parts that the panels make.
    pub(crate) fn parts<'a>(
        &self,
        rows: usize,
        output: &'a mut Activations,
    ) -> impl IndexedParallelIterator<Item = (usize, &'a mut [Line])> + use<'a> {
        output.reshape(rows, self.outputs);
        // Splitting all the way down lets a thread stream its half in order while the other steals only what is left.
        output.lines_mut().par_chunks_mut(self.width / 16 * rows).enumerate().with_max_len(2)
    }

    /// Adds one panel's bias and its product with `input` to `part`.
    pub(crate) fn add_product(
        &self,
        level: Level,
        memory: &[u8],
        panel: usize,
        input: &Activations,
        part: &mut [Line],
    ) {
        let biases = self.bias.iter().skip(panel * self.width / 16);
        for (lines, bias) in part.chunks_exact_mut(input.rows()).zip(biases) {
            lines.iter_mut().for_each(|line| line.0 = std::array::from_fn(|lane| line.0[lane] + bias.0[lane]));
        }
        kernels::multiply_panel(level, self.format, self.panel(memory, panel), input, part);
    }

    fn panel<'a>(&self, memory: &'a [u8], panel: usize) -> &'a [u8] {
        &memory[self.bytes.start + panel * self.panel_bytes..][..self.panel_bytes]
    }
}

/// Writes element `i` of row `r`, of `N` little-endian bytes, to `panel[i * width + r]`.
fn transpose<const N: usize>(rows: &[u8], row_bytes: usize, panel: &mut [u8], width: usize) {
    // A block's lines stay in the first-level cache until every row has filled its column.
    const BLOCK: usize = 64;
    for (index, block) in panel.as_chunks_mut::<N>().0.chunks_mut(BLOCK * width).enumerate() {
        for (column, row) in rows.chunks_exact(row_bytes).enumerate() {
            let row = &row[row_bytes.min(index * BLOCK * N)..row_bytes.min((index + 1) * BLOCK * N)];
            let (elements, tail) = row.as_chunks::<N>();
            block.chunks_exact_mut(width).zip(elements).for_each(|(line, element)| line[column] = *element);
            if !tail.is_empty() {
                block[elements.len() * width + column][..tail.len()].copy_from_slice(tail);
            }
        }
        if cfg!(target_endian = "big") {
            block.iter_mut().for_each(|element| element.reverse());
        }
    }
}
