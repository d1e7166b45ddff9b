//! What every kind of head works with.

use decode_core::NodeTable;

use crate::band::Band;
use crate::blocks::{Pass, Residual};
use crate::norm::Norm;
use crate::weights::Weights;

pub(crate) struct Work<'a> {
    pub(crate) weights: &'a Weights,
    pub(crate) table: &'a NodeTable,
    pub(crate) pass: Pass<'a>,
}

impl Work<'_> {
    /// Takes `band` through a head's blocks and its final norm.
    pub(super) fn run(&mut self, blocks: &[Residual], final_norm: &Norm, band: &mut Band) {
        for block in blocks {
            block.run(&mut self.pass, &mut [&mut *band], false);
        }
        final_norm.apply_in_place(self.pass.panels.level(), &mut band.state, &mut self.pass.scratch.outputs[0]);
    }

    /// The node of the first level, on the path to the guess in `slot`.
    pub(super) fn first_guess(&self, slot: usize) -> usize {
        self.table.ancestry(slot).take_while(|&slot| self.pass.kept.is_guess(slot)).last().unwrap_or(slot)
    }
}
