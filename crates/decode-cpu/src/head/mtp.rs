//! Multi-token prediction: one more layer, over a node's token and its parent's final state.
//!
//! The entry for such a pair is kept under the node, one position later than in training. Rotations are relative, so
//! that changes nothing. A sequence's first node has no parent, and so no entry that any query sees.

use decode_checkpoint::{self as source, Architecture};

use super::{FinalStates, Work};
use crate::Error;
use crate::band::Band;
use crate::blocks::Residual;
use crate::embedding::Embedding;
use crate::layout::Layout;
use crate::norm::Norm;
use crate::packed::Packed;

#[derive(Debug)]
pub(super) struct Mtp {
    embedding: Embedding,
    embedding_norm: Norm,
    state_norm: Norm,
    fc: Packed,
    /// The first is attention, and no other keeps anything.
    blocks: Vec<Residual>,
    final_norm: Norm,
}

impl Mtp {
    pub(super) fn load(source: &source::Mtp, model: &Architecture, layout: &mut Layout) -> Result<Self, Error> {
        let source::Mtp { embedding, embedding_norm, state_norm, fc, blocks, final_norm, output: _ } = source;
        let fc = layout.projection(fc)?;
        layout.first_position = 1;
        let blocks = blocks.iter().map(|block| Residual::load(block, &[], layout)).collect::<Result<_, _>>()?;
        Ok(Self {
            embedding: Embedding::new(model, layout.quantises()).for_head(embedding.as_ref()),
            embedding_norm: Norm::new(embedding_norm),
            state_norm: Norm::new(state_norm),
            fc,
            blocks,
            final_norm: Norm::new(final_norm),
        })
    }

    /// Caches the keys and values of the model's nodes in `band`, and computes no more.
    pub(super) fn follow(&self, work: &mut Work<'_>, states: &FinalStates, band: &mut Band) -> Result<(), Error> {
        self.join(work, states, band)?;
        band.wanted.clear();
        self.blocks[0].run(&mut work.pass, &mut [band], true);
        Ok(())
    }

    /// Leaves in `band` the states from which the tokens after its nodes are guessed.
    pub(super) fn guess(&self, work: &mut Work<'_>, states: &FinalStates, band: &mut Band) -> Result<(), Error> {
        self.join(work, states, band)?;
        work.run(&self.blocks, &self.final_norm, band);
        Ok(())
    }

    /// Makes each node's state from its token and its parent's final state.
    fn join(&self, work: &mut Work<'_>, states: &FinalStates, band: &mut Band) -> Result<(), Error> {
        let (table, panels, hidden) = (work.table, work.pass.panels, work.weights.hidden);
        let mut joined = vec![0.0; band.rows() * 2 * hidden];
        for (row, &slot) in joined.chunks_exact_mut(2 * hidden).zip(&band.slots) {
            let (token, state) = row.split_at_mut(hidden);
            token.copy_from_slice(&self.embedding.row(panels.level(), table, slot)?);
            self.embedding_norm.apply_to_head(panels.level(), token);
            if let Some(parent) = table.parent(slot) {
                state.copy_from_slice(states.get(parent).expect("a node that can be a parent keeps its state"));
                self.state_norm.apply_to_head(panels.level(), state);
            }
        }
        let input = &mut work.pass.scratch.input;
        input.write(|input| input.write_rows(&joined, 2 * hidden));
        panels.multiply(&self.fc, input, &mut band.state);
        Ok(())
    }
}
