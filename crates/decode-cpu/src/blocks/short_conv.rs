use decode_checkpoint as source;

use super::convolution::Convolution;
use super::{Pass, Scratch};
use crate::Error;
use crate::activations::Activations;
use crate::band::Band;
use crate::layout::Layout;
use crate::packed::Packed;

/// A short convolution between two gates.
#[derive(Debug)]
pub(super) struct ShortConv {
    first_gate: Packed,
    second_gate: Packed,
    values: Packed,
    convolution: Convolution,
    output: Packed,
}

impl ShortConv {
    pub(super) fn load(source: &source::ShortConv, layout: &mut Layout) -> Result<Self, Error> {
        let source::ShortConv { input, convolution, output } = source;
        let width = input.weight.rows() / 3;
        let mut third = |index: usize| layout.some_rows(input, index * width..(index + 1) * width);
        Ok(Self {
            first_gate: third(0)?,
            second_gate: third(1)?,
            values: third(2)?,
            convolution: Convolution::load(convolution, &mut layout.needs),
            output: layout.projection(output)?,
        })
    }

    pub(super) fn run(&self, pass: &mut Pass<'_>, band: &Band) -> &Packed {
        let Scratch { input, inner, outputs: [first_gate, second_gate, values, _], .. } = pass.scratch;
        let products =
            &mut [(&self.first_gate, &mut *first_gate), (&self.second_gate, second_gate), (&self.values, values)];
        pass.panels.multiply_each(input, products);
        multiply(values, first_gate);
        inner.write(|convolved| {
            self.convolution.run((pass.panels.level(), pass.kept), band, values, None, convolved);
            multiply(convolved, second_gate);
        });
        &self.output
    }
}

fn multiply(values: &mut Activations, factors: &Activations) {
    let factors: &[f32] = bytemuck::cast_slice(factors.lines());
    for (value, factor) in bytemuck::cast_slice_mut::<_, f32>(values.lines_mut()).iter_mut().zip(factors) {
        *value *= factor;
    }
}
