//! A convolution along a path: a window over the inputs of a node's nearest ancestors.

use decode_checkpoint as source;
use decode_core::NodeTable;
use fearless_simd::Level;
use rayon::prelude::*;

use crate::activations::{Activations, Line};
use crate::band::Band;
use crate::kept::{Kept, Needs, Trail};
use crate::kernels::{self, Filter, Nonlinearity, Tapped};

/// The lines of output that are worth a job of their own.
const LINES_PER_JOB: usize = 192;

/// Where an ancestor's inputs are.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ancestor {
    Row(usize),
    Place(usize),
}

/// For each of the nodes in `slots`, the ancestors that a convolution sees, nearest first.
pub(crate) fn ancestors(table: &NodeTable, trail: &Trail, slots: &[usize]) -> Vec<Vec<Ancestor>> {
    let find = |ancestor| match slots.iter().position(|&slot| slot == ancestor) {
        Some(row) => Ancestor::Row(row),
        None => Ancestor::Place(trail.place(ancestor).expect("a call goes on only from where the inputs are kept")),
    };
    slots.iter().map(|&slot| table.ancestry(slot).skip(1).take(trail.reach).map(find).collect()).collect()
}

#[derive(Debug)]
pub(super) struct Convolution {
    filter: Filter,
    channels: usize,
    /// Where its inputs start among the lines that are kept for a node.
    start: usize,
}

impl Convolution {
    pub(super) fn load(source: &source::Convolution, needs: &mut Needs) -> Self {
        let source::Convolution { taps, bias } = source;
        let channels = taps[0].len();
        let bias = Line::split(&bias.clone().unwrap_or_else(|| vec![0.0; channels]));
        let start = needs.convolved;
        needs.convolved += bias.len();
        needs.convolution_reach = needs.convolution_reach.max(taps.len() - 1);
        Self { filter: Filter { taps: taps.iter().rev().map(|tap| Line::split(tap)).collect(), bias }, channels, start }
    }

    /// Writes the convolution of `input` to `output`, through `function` if there is one, and keeps what later nodes see.
    pub(super) fn run(
        &self,
        (level, kept): (Level, &mut Kept),
        band: &Band,
        input: &Activations,
        function: Option<Nonlinearity>,
        output: &mut Activations,
    ) {
        let (trail, rows) = (kept.convolved.as_mut().expect("loading a convolution made a pool"), band.rows());
        let tapped = |ancestor| match ancestor {
            Ancestor::Row(row) => Tapped { lines: &input.lines()[row..], stride: rows },
            Ancestor::Place(place) => {
                Tapped { lines: &bytemuck::cast_slice(trail.pool.page(place))[self.start..], stride: 1 }
            }
        };
        let tokens_of =
            |row: usize| [Ancestor::Row(row)].iter().chain(&band.ancestors[row]).copied().map(tapped).collect();
        let tokens: Vec<Vec<Tapped<'_>>> = (0..rows).map(tokens_of).collect();

        output.reshape(rows, self.channels);
        let lines = LINES_PER_JOB.div_ceil(rows);
        output.lines_mut().par_chunks_mut(lines * rows).enumerate().for_each(|(index, output)| {
            kernels::convolve(level, &self.filter, &tokens, index * lines, output);
            if let Some(function) = function {
                kernels::activate(level, function, output, None);
            }
        });

        for (row, &slot) in band.slots.iter().enumerate() {
            let Some(place) = trail.place(slot) else { continue };
            let stored: &mut [Line] = bytemuck::cast_slice_mut(trail.pool.page_mut(place));
            for (stored, line) in stored[self.start..].iter_mut().zip(input.row_lines(row)) {
                *stored = *line;
            }
        }
    }
}
