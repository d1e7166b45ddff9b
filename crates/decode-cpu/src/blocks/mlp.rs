use decode_checkpoint as source;
use rayon::prelude::*;

use super::{Pass, Scratch};
use crate::Error;
use crate::activations::Activations;
use crate::kernels::{self, Nonlinearity};
use crate::layout::Layout;
use crate::packed::{Input, Packed, Panels};

#[derive(Debug)]
pub(super) struct Mlp {
    pub(super) gate: Option<Packed>,
    pub(super) up: Packed,
    pub(super) down: Packed,
    function: Nonlinearity,
}

impl Mlp {
    pub(super) fn load(source: &source::Mlp, layout: &mut Layout) -> Result<Self, Error> {
        let source::Mlp { gate, up, down, activation } = source;
        Ok(Self {
            gate: layout.optional(gate)?,
            up: layout.projection(up)?,
            down: layout.projection(down)?,
            function: Nonlinearity::Activation(*activation),
        })
    }

    pub(super) fn run(&self, pass: &mut Pass<'_>) -> &Packed {
        let Scratch { input, inner, outputs: [spare, ..], .. } = pass.scratch;
        self.first_half(pass.panels, input, spare, inner);
        &self.down
    }

    /// Writes the input of `down` to `inner`.
    pub(super) fn first_half(&self, panels: &Panels, input: &Input, spare: &mut Activations, inner: &mut Input) {
        let Some(gate) = &self.gate else { return panels.gate((&self.up, self.function), input, None, inner) };
        let parts = inner.parts(input.rows(), self.up.outputs()).zip(self.up.parts(input.rows(), spare));
        parts.for_each(|(inner, (index, up))| {
            inner.write(|gated| {
                panels.multiply_part(gate, index, input, gated);
                panels.multiply_part(&self.up, index, input, up);
                kernels::activate(panels.level(), self.function, gated, Some(up));
            });
        });
    }
}
