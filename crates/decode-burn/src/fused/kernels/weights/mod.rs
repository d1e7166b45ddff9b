//! Weights as a device holds them.
//!
//! A buffer holds some matrices, each in an [`Encoding`] of its own, so that one launch serves them all. It starts with
//! a table of *runs*, which are stretches of a product's outputs. A run is read in *groups* of eight rows: four from
//! each of its two *strips*. The strips take turns in one matrix, or they are a gate and the matrix that it multiplies.

mod encoding;
mod pack;
#[cfg(test)]
mod tests;
mod unpack;

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

pub(crate) use self::encoding::{Encoding, Encodings};
pub(crate) use self::unpack::{levels, unpack_octet};
use super::buffer;
use super::numbers::{Quad, Words, lane_of};

/// A matrix's inputs come in multiples of this, as a unit unpacks so many at a time.
pub(crate) const OCTET: usize = 8;
/// The rows of a group.
pub(crate) const GROUP_ROWS: usize = 8;
/// What a device loads at once. Places in a buffer of weights count these.
pub(crate) const LINE_BYTES: usize = 16;
const RUN_LINES: usize = 3;
/// A run's entry in the table.
pub(crate) const RUN_BYTES: usize = RUN_LINES * LINE_BYTES;

/// One buffer of weights.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub(crate) buffer: Handle,
    /// The table with which the buffer starts. Kernels trust it.
    pub(crate) runs: Vec<Run>,
    /// Which of the joined matrices the first run belongs to. Each further run belongs to the next.
    pub(crate) first_matrix: usize,
    /// Those of its strips, and perhaps more.
    pub(crate) encodings: Encodings,
}

impl Piece {
    /// The buffer, for a kernel's argument of the type `&[Words]`.
    pub(crate) fn argument(&self) -> BufferArg {
        buffer(&self.buffer, self.runs.len() * RUN_BYTES / 4)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) strips: [Strip; 2],
    pub(crate) groups: usize,
    /// Eight for each group, or four with a gate. The last group can have fewer, and is filled up with zeros.
    pub(crate) outputs: usize,
    pub(crate) first_output: usize,
    pub(crate) inputs: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Strip {
    /// The line at which its first four rows start.
    pub(crate) start: usize,
    /// The lines from one group to the next.
    pub(crate) stride: usize,
    pub(crate) encoding: Encoding,
    /// The place of its first row among all rows of the joined matrices, and so of that row's bias.
    pub(crate) first_row: usize,
}

impl Run {
    /// Its entry in the table.
    pub(crate) fn bytes(&self) -> impl Iterator<Item = u8> {
        let [left, right] = self.strips.map(|strip| [strip.start, strip.stride, strip.encoding.id(), strip.first_row]);
        let shape = [self.groups, self.outputs, self.first_output, self.inputs / OCTET];
        [left, right, shape].into_iter().flatten().flat_map(|word| (word as u32).to_le_bytes())
    }
}

/// A [`Run`], as a kernel reads it.
#[derive(CubeType)]
pub(crate) struct RunEntry {
    pub(crate) index: usize,
    pub(crate) groups: usize,
    pub(crate) outputs: usize,
    pub(crate) first_output: usize,
    pub(crate) octets: usize,
}

#[cube]
pub(crate) fn run_at(weights: &[Words], index: usize) -> RunEntry {
    let shape = weights[RUN_LINES * index + 2];
    RunEntry {
        index,
        groups: shape.extract(0usize) as usize,
        outputs: shape.extract(1usize) as usize,
        first_output: shape.extract(2usize) as usize,
        octets: shape.extract(3usize) as usize,
    }
}

/// The four rows that a strip gives to a group.
#[derive(CubeType)]
pub(crate) struct FourRows {
    start: usize,
    octets: usize,
    encoding: usize,
}

#[cube]
pub(crate) fn four_rows(weights: &[Words], run: &RunEntry, group: usize, strip: usize) -> FourRows {
    let entry = weights[RUN_LINES * run.index + strip];
    FourRows {
        start: entry.extract(0usize) as usize + group * entry.extract(1usize) as usize,
        octets: run.octets,
        encoding: entry.extract(2usize) as usize,
    }
}

/// [`Strip::first_row`].
#[cube]
pub(crate) fn first_row(weights: &[Words], run: &RunEntry, strip: usize) -> usize {
    weights[RUN_LINES * run.index + strip].extract(3usize) as usize
}

/// Eight neighbouring weights of one row of a run that has no gate, as two quads. Rows count from the run's first.
#[cube]
pub(crate) fn octet_of_row(
    weights: &[Words],
    levels: &[f32],
    run: &RunEntry,
    row: usize,
    octet: usize,
    #[comptime] encodings: Encodings,
) -> Array<Quad> {
    let rows = four_rows(weights, run, row / GROUP_ROWS, row / 4 % 2);
    let columns = unpack_octet(weights, levels, &rows, octet, encodings);
    let mut halves = Array::<Quad>::new(2usize);
    #[unroll]
    for half in 0..2usize {
        let mut numbers = Quad::new(0.0f32);
        #[unroll]
        for input in 0..4usize {
            numbers.insert(input, lane_of(columns[comptime!(4 * half + input)], row % 4));
        }
        halves[half] = numbers;
    }
    halves
}
