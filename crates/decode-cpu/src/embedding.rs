//! From tokens to the state before the first block.

use decode_checkpoint::{Architecture, Matrix};
use decode_core::NodeTable;
use fearless_simd::Level;

use crate::Error;
use crate::activations::Activations;
use crate::norm::Norm;
use crate::packed::{Panels, round_to_q8_0};

/// One row of a table. A call reads so few that the table stays in its file, and takes no memory.
pub(crate) fn look_up(table: &Matrix, index: usize) -> Result<Vec<f32>, Error> {
    Ok(table.some_rows(index..index + 1).to_f32()?)
}

#[derive(Debug)]
pub(crate) struct Embedding {
    tokens: Matrix,
    /// Whether the model is quantised while loading. It is then the one that a file of that quantisation holds.
    rounds: bool,
    scale: f32,
    positions: Option<Matrix>,
    norm: Option<Norm>,
}

impl Embedding {
    pub(crate) fn new(source: &Architecture, rounds: bool) -> Self {
        Self {
            tokens: source.embedding.clone(),
            rounds,
            scale: source.embedding_scale,
            positions: source.positions.clone(),
            norm: Norm::optional(&source.embedding_norm),
        }
    }

    /// The same for a trained head, which takes no learned positions and may have a table of its `own`.
    pub(crate) fn for_head(self, own: Option<&Matrix>) -> Self {
        Self { tokens: own.cloned().unwrap_or(self.tokens), positions: None, ..self }
    }

    /// With this `scale`, and no norm.
    pub(crate) fn only_scaled(self, scale: f32) -> Self {
        Self { scale, norm: None, ..self }
    }

    pub(crate) fn run(
        &self,
        panels: &Panels,
        table: &NodeTable,
        slots: &[usize],
        state: &mut Activations,
    ) -> Result<(), Error> {
        state.reshape(slots.len(), self.tokens.cols());
        for (row, &slot) in slots.iter().enumerate() {
            state.write_row(row, &self.row(panels.level(), table, slot)?);
        }
        Ok(())
    }

    /// The state of the node in `slot`.
    pub(crate) fn row(&self, level: Level, table: &NodeTable, slot: usize) -> Result<Vec<f32>, Error> {
        let mut values = look_up(&self.tokens, table.token(slot) as usize)?;
        if self.rounds {
            round_to_q8_0(level, &mut values);
        }
        values.iter_mut().for_each(|value| *value *= self.scale);
        if let Some(positions) = &self.positions {
            let position = look_up(positions, table.position(slot))?;
            values.iter_mut().zip(position).for_each(|(value, position)| *value += position);
        }
        if let Some(norm) = &self.norm {
            norm.apply_to_head(level, &mut values);
        }
        Ok(values)
    }
}
