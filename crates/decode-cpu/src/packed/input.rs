//! The rows that matrices multiply.

use rayon::prelude::*;

use super::{PART, PARTS_PER_JOB, Packed};
use crate::InstructionSet;
use crate::activations::{Activations, Line};
use crate::kernels::quantised::{InputGroup, quantise_inputs};

/// A prompt's inputs are quantised on all threads. Those of a few rows take less time than handing them over.
const GROUPS_PER_JOB: usize = 1024;

/// Activations, and where the model has quantised weights, the same as 8-bit codes.
#[derive(Debug)]
pub(crate) struct Input {
    values: Activations,
    /// `[input / 32][row]`.
    groups: Vec<InputGroup>,
    /// The instructions that the codes are made for, if they are needed.
    quantiser: Option<InstructionSet>,
}

/// 32 columns of every row of an [`Input`], which one thread can write.
pub(crate) struct Part<'a> {
    lines: &'a mut [Line],
    groups: &'a mut [InputGroup],
    quantiser: Option<InstructionSet>,
}

impl Input {
    pub(crate) fn new(instructions: InstructionSet, quantised: bool) -> Self {
        Self { values: Activations::default(), groups: Vec::new(), quantiser: quantised.then_some(instructions) }
    }

    pub(crate) fn rows(&self) -> usize {
        self.values.rows()
    }

    /// Has `fill` give the shape and the values.
    pub(crate) fn write(&mut self, fill: impl FnOnce(&mut Activations)) {
        fill(&mut self.values);
        if let Some(set) = self.quantiser {
            self.make_room();
            let rows = self.rows();
            let per_job = GROUPS_PER_JOB.next_multiple_of(rows);
            let jobs = self.values.lines().par_chunks(2 * per_job).zip(self.groups.par_chunks_mut(per_job));
            jobs.for_each(|(lines, groups)| quantise_inputs(set.level(), set.vectors(), lines, rows, groups));
        }
    }

    /// Takes `rows`, each of some other input with `columns` columns. It copies only the form that `readers` multiply.
    pub(crate) fn gather<'a>(
        &mut self,
        rows: impl ExactSizeIterator<Item = (&'a Self, usize)>,
        columns: usize,
        readers: &[&Packed],
    ) {
        let count = rows.len();
        self.values.reshape(count, columns);
        self.make_room();
        for (row, (source, source_row)) in rows.enumerate() {
            if readers.iter().any(|matrix| matrix.is_quantised()) {
                let groups = source.groups()[source_row..].iter().step_by(source.rows());
                self.groups[row..].iter_mut().step_by(count).zip(groups).for_each(|(group, source)| *group = *source);
            }
            if !readers.iter().all(|matrix| matrix.is_quantised()) {
                let lines = source.values.row_lines(source_row);
                self.values.row_lines_mut(row).zip(lines).for_each(|(line, source)| *line = *source);
            }
        }
    }

    /// Takes this shape, and splits into parts that must all be written.
    pub(crate) fn parts(&mut self, rows: usize, columns: usize) -> impl IndexedParallelIterator<Item = Part<'_>> {
        self.values.reshape(rows, columns);
        self.make_room();
        let quantiser = self.quantiser;
        let parts = self.values.lines_mut().par_chunks_mut(PART / 16 * rows).zip(self.groups.par_chunks_mut(rows));
        parts.map(move |(lines, groups)| Part { lines, groups, quantiser }).with_max_len(PARTS_PER_JOB)
    }

    pub(crate) fn values(&self) -> &Activations {
        &self.values
    }

    pub(crate) fn groups(&self) -> &[InputGroup] {
        &self.groups[..self.values.lines().len() / 2]
    }

    fn make_room(&mut self) {
        self.groups.resize(self.groups.len().max(self.values.lines().len() / 2), InputGroup::default());
    }
}

impl Part<'_> {
    /// Has `fill` give the values, as `[column / 16][row]`.
    pub(crate) fn write(self, fill: impl FnOnce(&mut [Line])) {
        fill(self.lines);
        if let Some(set) = self.quantiser {
            quantise_inputs(set.level(), set.vectors(), self.lines, self.groups.len(), self.groups);
        }
    }
}
