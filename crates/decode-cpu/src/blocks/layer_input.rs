//! A token's further embeddings, one for each of some blocks.

use decode_checkpoint as source;
use decode_core::NodeTable;

use super::{Pass, Scratch};
use crate::Error;
use crate::band::Band;
use crate::embedding::look_up;
use crate::kernels::Nonlinearity;
use crate::layout::Layout;
use crate::norm::{Norm, write_input};
use crate::packed::{Packed, Panels};

/// Makes the embeddings, before the first block.
#[derive(Debug)]
pub(crate) struct LayerInputs {
    width: usize,
    parts: usize,
    table: source::Matrix,
    table_scale: f32,
    projection: Packed,
    norm: Norm,
}

impl LayerInputs {
    pub(crate) fn load(source: &source::LayerInputs, layout: &mut Layout) -> Result<Self, Error> {
        let source::LayerInputs { width, table, table_scale, projection, norm } = source;
        Ok(Self {
            width: *width,
            parts: table.cols() / width,
            table: table.clone(),
            table_scale: *table_scale,
            projection: layout.projection(projection)?,
            norm: Norm::new(norm),
        })
    }

    pub(crate) fn run(
        &self,
        panels: &Panels,
        table: &NodeTable,
        band: &mut Band,
        scratch: &mut Scratch,
    ) -> Result<(), Error> {
        let Scratch { input, outputs: [projected, ..], .. } = scratch;
        write_input(panels.level(), None, &band.state, input);
        panels.multiply(&self.projection, input, projected);
        band.layer_inputs.resize_with(self.parts, Default::default);
        for part in &mut band.layer_inputs {
            part.reshape(band.slots.len(), self.width);
        }
        let mut values = vec![0.0; self.parts * self.width];
        for (row, &slot) in band.slots.iter().enumerate() {
            projected.read_row(row, &mut values);
            for values in values.chunks_exact_mut(self.width) {
                self.norm.apply_to_head(panels.level(), values);
            }
            for (value, own) in values.iter_mut().zip(look_up(&self.table, table.token(slot) as usize)?) {
                *value += own * self.table_scale;
            }
            for (part, values) in band.layer_inputs.iter_mut().zip(values.chunks_exact(self.width)) {
                part.write_row(row, values);
            }
        }
        Ok(())
    }
}

/// The block that reads one of them.
#[derive(Debug)]
pub(super) struct LayerInput {
    part: usize,
    gate: Packed,
    function: Nonlinearity,
    output: Packed,
}

impl LayerInput {
    pub(super) fn load(source: &source::LayerInput, layout: &mut Layout) -> Result<Self, Error> {
        let source::LayerInput { part, gate, activation, output } = source;
        let function = Nonlinearity::Activation(*activation);
        Ok(Self { part: *part, gate: layout.projection(gate)?, function, output: layout.projection(output)? })
    }

    pub(super) fn run(&self, pass: &mut Pass<'_>, band: &Band) -> &Packed {
        let Scratch { input, inner, .. } = pass.scratch;
        pass.panels.gate((&self.gate, self.function), input, Some(&band.layer_inputs[self.part]), inner);
        &self.output
    }
}
