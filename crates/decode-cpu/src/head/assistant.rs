//! Gemma 4's assistant: a small model whose queries read the model's own keys and values. It caches nothing.

use decode_checkpoint::{self as source, Architecture, Rotary};

use super::{FinalStates, Work};
use crate::Error;
use crate::band::Band;
use crate::blocks::{Residual, Sight, View};
use crate::embedding::Embedding;
use crate::layout::Layout;
use crate::norm::{Norm, write_input};
use crate::packed::Packed;

#[derive(Debug)]
pub(super) struct Assistant {
    embedding: Embedding,
    input: Packed,
    rotaries: Vec<Rotary>,
    blocks: Vec<Residual>,
    final_norm: Norm,
    next_state: Packed,
}

impl Assistant {
    /// `model_blocks` are those of `model`, as they were loaded.
    pub(super) fn load(
        source: &source::Assistant,
        (model, model_blocks): (&Architecture, &[Residual]),
        layout: &mut Layout,
    ) -> Result<Self, Error> {
        let source::Assistant { hidden: _, input, rotaries, blocks, final_norm, next_state, output: _, clusters: _ } =
            source;
        let input = layout.projection(input)?;
        let blocks =
            blocks.iter().map(|block| Residual::load(block, model_blocks, layout)).collect::<Result<_, _>>()?;
        // Its windows end before the node itself, so they reach further back than the model's.
        let reach = layout.views.iter().filter_map(|view| view.window).max().unwrap_or(0);
        layout.needs.window_reach = layout.needs.window_reach.max(reach);
        Ok(Self {
            embedding: Embedding::new(model, layout.quantises()).for_head(None),
            input,
            rotaries: rotaries.clone(),
            blocks,
            final_norm: Norm::new(final_norm),
            next_state: layout.projection(next_state)?,
        })
    }

    /// Leaves in `band` the states from which the tokens after `slots` are guessed.
    pub(super) fn guess(
        &self,
        work: &mut Work<'_>,
        (states, views): (&FinalStates, &[View]),
        slots: &[usize],
        band: &mut Band,
    ) -> Result<(), Error> {
        // Every level stands where the first does, and sees only what the model has evaluated.
        let firsts: Vec<usize> = slots.iter().map(|&slot| work.first_guess(slot)).collect();
        band.place(&self.rotaries, work.table, &firsts);
        band.slots = slots.to_vec();
        let table = work.table;
        let parent = |slot| table.parent(slot).expect("a guess has a parent");
        band.look_at(views, table, work.pass.kept, |row, window| Sight { last: parent(firsts[row]), count: window });

        let (panels, mut joined) = (work.pass.panels, Vec::new());
        for &slot in slots {
            joined.extend(self.embedding.row(panels.level(), table, slot)?);
            joined.extend(states.get(parent(slot)).expect("a node that can be a parent keeps its state"));
        }
        let input = &mut work.pass.scratch.input;
        input.write(|input| input.write_rows(&joined, 2 * work.weights.hidden));
        panels.multiply(&self.input, input, &mut band.state);
        work.run(&self.blocks, &self.final_norm, band);
        Ok(())
    }

    /// Turns the states in `band` into those that the next level takes, which are as wide as the model's.
    pub(super) fn carry_on(&self, work: &mut Work<'_>, band: &mut Band) {
        let (panels, input) = (work.pass.panels, &mut work.pass.scratch.input);
        write_input(panels.level(), None, &band.state, input);
        panels.multiply(&self.next_state, input, &mut band.state);
    }
}
