//! The memory of all a model's matrices, and whole products with them.

use fearless_simd::Level;
use memmap2::MmapMut;
use rayon::prelude::*;

use super::{Input, Packed};
use crate::InstructionSet;
use crate::activations::{Activations, Line};
use crate::kernels::{self, Nonlinearity};

#[derive(Debug)]
pub(crate) struct Panels {
    pub(crate) memory: MmapMut,
    pub(crate) instructions: InstructionSet,
    /// Whether any matrix is quantised.
    pub(crate) quantised: bool,
}

impl Panels {
    pub(crate) fn level(&self) -> Level {
        self.instructions.level()
    }

    /// An empty input for any of the matrices.
    pub(crate) fn input(&self) -> Input {
        Input::new(self.instructions, self.quantised)
    }

    pub(crate) fn multiply(&self, matrix: &Packed, input: &Input, output: &mut Activations) {
        matrix.parts(input.rows(), output).for_each(|(index, part)| self.multiply_part(matrix, index, input, part));
    }

    /// Several products with one input, side by side, so that no thread waits between them.
    pub(crate) fn multiply_each(&self, input: &Input, products: &mut [(&Packed, &mut Activations)]) {
        let products = products.par_iter_mut().with_max_len(1);
        products.for_each(|(matrix, output)| self.multiply(matrix, input, output));
    }

    pub(crate) fn multiply_part(&self, matrix: &Packed, index: usize, input: &Input, part: &mut [Line]) {
        part.fill(Line::default());
        matrix.add_product(&self.memory, index, input, part);
    }

    pub(crate) fn add_product(&self, matrix: &Packed, input: &Input, output: &mut Activations) {
        let parts = matrix.parts(input.rows(), output);
        parts.for_each(|(index, part)| matrix.add_product(&self.memory, index, input, part));
    }

    /// Writes `function(gate(input)) * factors` to `output`.
    pub(crate) fn gate(
        &self,
        (gate, function): (&Packed, Nonlinearity),
        input: &Input,
        factors: Option<&Activations>,
        output: &mut Input,
    ) {
        output.parts(input.rows(), gate.outputs()).enumerate().for_each(|(index, part)| {
            part.write(|gated| {
                self.multiply_part(gate, index, input, gated);
                kernels::activate(self.level(), function, gated, factors.map(|factors| factors.part(index)));
            });
        });
    }
}
