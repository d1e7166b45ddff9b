use decode_checkpoint as source;

use super::{Pass, Scratch};
use crate::Error;
use crate::activations::Activations;
use crate::kernels::Nonlinearity;
use crate::layout::Layout;
use crate::packed::{Input, Packed, Panels};

#[derive(Debug)]
pub(super) struct Mlp {
    pub(super) up: Packed,
    pub(super) gate: Option<Packed>,
    pub(super) down: Packed,
    function: Nonlinearity,
}

impl Mlp {
    pub(super) fn load(source: &source::Mlp, layout: &mut Layout) -> Result<Self, Error> {
        let source::Mlp { gate, up, down, activation } = source;
        Ok(Self {
            up: layout.projection(up)?,
            gate: layout.optional(gate)?,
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
        // One matrix after the other. If their panels took turns, a call with few rows would read them a quarter slower.
        panels.multiply(&self.up, input, spare);
        panels.gate((gate, self.function), input, Some(spare), inner);
    }
}
