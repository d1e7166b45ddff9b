//! A matrix of weights, laid out for streaming.

mod blocks;
mod floats;
mod input;
mod panels;
mod quantise;
mod rewrite;
mod source;
#[cfg(test)]
mod tests;

use decode_checkpoint::Matrix;
pub(crate) use input::Input;
pub(crate) use panels::Panels;
pub(crate) use quantise::round_to_q8_0;
use rayon::prelude::*;
use source::{Buffers, Source, Stored};

use crate::activations::{Activations, Line};
use crate::kernels::quantised::{self, Product};
use crate::kernels::{self, STEP_INPUTS};
use crate::stripes::{Panel, Place, STRIPES};
use crate::{Error, InstructionSet, Quantization};

/// Outputs read from the file at once while packing, so that little is held twice. They fill each stripe alike.
const PIECE: usize = STRIPES * PART;
/// The outputs that a thread computes together: one or two panels, and one group of the next product's inputs.
pub(crate) const PART: usize = 32;
/// Splitting all the way down lets a thread stream its half in order while the other steals only what is left.
const PARTS_PER_JOB: usize = 2;

/// A matrix cut into panels of neighbouring outputs, and where those lie in the model's memory. Outputs are padded
/// with zeros to a multiple of 32, and inputs to a multiple of 16, or to whole blocks.
#[derive(Clone, Debug)]
pub(crate) struct Packed {
    source: Source,
    /// What the panels are laid out for.
    instructions: InstructionSet,
    outputs: usize,
    /// The outputs in one panel.
    width: usize,
    panel_steps: usize,
    panel_bytes: usize,
    place: Place,
    bias: Vec<Line>,
}

impl Packed {
    /// Gives `matrix` the place that starts at byte `start` of each stripe.
    pub(crate) fn place(
        matrix: &Matrix,
        bias: Option<&[f32]>,
        quantization: Option<Quantization>,
        instructions: InstructionSet,
        start: usize,
    ) -> Result<Self, Error> {
        let source = Source::new(matrix, quantization)?;
        let (width, step_inputs, column_bytes) = match source.stored() {
            Stored::Floats(format) => {
                (kernels::panel_columns(instructions.vectors()), STEP_INPUTS, STEP_INPUTS * format.bytes_per_weight())
            }
            Stored::Blocks(format) => (quantised::COLUMNS, format.block_type().numbers(), format.bytes()),
        };
        let outputs = matrix.rows().next_multiple_of(PART);
        let (panel_steps, step_bytes) = (matrix.cols().div_ceil(step_inputs), width * column_bytes);
        Ok(Self {
            source,
            instructions,
            outputs,
            width,
            panel_steps,
            panel_bytes: panel_steps * step_bytes,
            place: Place::new(start, step_bytes, outputs / width * panel_steps),
            bias: Line::split(bias.unwrap_or_default()),
        })
    }

    pub(crate) fn end(&self) -> usize {
        self.place.end()
    }

    pub(crate) fn outputs(&self) -> usize {
        self.outputs
    }

    pub(crate) fn is_quantised(&self) -> bool {
        matches!(self.source.stored(), Stored::Blocks(_))
    }

    /// Reads `matrix` into its place in `memory`.
    pub(crate) fn pack(&self, matrix: &Matrix, memory: &mut [u8]) -> Result<(), Error> {
        let pieces = self.place.pieces(memory, PIECE / self.width * self.panel_steps).into_par_iter().enumerate();
        let buffers = || (Buffers::default(), vec![Line::default(); self.panel_bytes / size_of::<Line>()]);
        pieces.try_for_each_init(buffers, |(buffers, panel), (index, mut piece)| {
            let outputs = index * PIECE..matrix.rows().min((index + 1) * PIECE);
            let rows = self.source.read(self.instructions.level(), matrix, outputs.clone(), buffers)?;
            let row_bytes = rows.len() / outputs.len();
            let panel: &mut [u8] = bytemuck::cast_slice_mut(panel);
            for rows in rows.chunks(self.width * row_bytes) {
                // The last panel's padding would otherwise keep the columns of the one before.
                if rows.len() < self.width * row_bytes {
                    panel.fill(0);
                }
                match self.source.stored() {
                    Stored::Floats(format) => floats::pack(format, rows, row_bytes, panel, self.width),
                    Stored::Blocks(format) => blocks::pack(format, rows, panel),
                }
                piece.append(panel);
            }
            Ok(())
        })
    }

    /// Shapes `output` for a product with `rows` rows, and splits it into numbered parts.
    pub(crate) fn parts<'a>(
        &self,
        rows: usize,
        output: &'a mut Activations,
    ) -> impl IndexedParallelIterator<Item = (usize, &'a mut [Line])> + use<'a> {
        output.reshape(rows, self.outputs);
        output.lines_mut().par_chunks_mut(PART / 16 * rows).enumerate().with_max_len(PARTS_PER_JOB)
    }

    /// Adds the bias of the part numbered `index`, and its product with `input`, to `part`.
    pub(crate) fn add_product(&self, memory: &[u8], index: usize, input: &Input, part: &mut [Line]) {
        let biases = self.bias.iter().skip(index * PART / 16);
        for (lines, bias) in part.chunks_exact_mut(input.rows()).zip(biases) {
            for line in lines {
                line.0 = std::array::from_fn(|lane| line.0[lane] + bias.0[lane]);
            }
        }
        let outputs = part.chunks_exact_mut(self.width / 16 * input.rows());
        for (panel, output) in (index * PART / self.width..).zip(outputs) {
            let panel = self.panel(memory, panel);
            match self.source.stored() {
                Stored::Floats(format) => {
                    kernels::multiply_panel(self.instructions.vectors(), format, panel, input.values(), output);
                }
                Stored::Blocks(format) => {
                    let product = Product { format, panel, inputs: input.groups(), output };
                    quantised::multiply_blocks(self.instructions.vectors(), product);
                }
            }
        }
    }

    fn panel<'a>(&self, memory: &'a [u8], panel: usize) -> Panel<'a> {
        self.place.panel(memory, panel * self.panel_steps..(panel + 1) * self.panel_steps)
    }
}
