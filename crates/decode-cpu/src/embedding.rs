//! From tokens to the state before the first block.

use decode_checkpoint::{Architecture, Matrix};
use decode_core::NodeTable;

use crate::Error;
use crate::activations::Activations;
use crate::layout::Layout;
use crate::norm::Norm;
use crate::packed::{Packed, Panels};

/// A matrix whose rows are looked up.
#[derive(Debug)]
pub(crate) enum Table {
    Packed(Packed),
    /// A call reads a few rows of it, so it can stay in its file and take no memory.
    InFile(Matrix),
}

impl Table {
    /// Adds `scale` times row `index` to `values`.
    pub(crate) fn add_row(&self, panels: &Panels, index: usize, scale: f32, values: &mut [f32]) -> Result<(), Error> {
        let row = match self {
            Self::Packed(matrix) => {
                let mut row = vec![0.0; values.len()];
                matrix.add_row(&panels.memory, index, &mut row);
                row
            }
            Self::InFile(matrix) => matrix.some_rows(index..index + 1).to_f32()?,
        };
        for (value, weight) in values.iter_mut().zip(row) {
            *value += weight * scale;
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct Embedding {
    pub(crate) tokens: Table,
    scale: f32,
    positions: Option<Table>,
    norm: Option<Norm>,
    hidden: usize,
}

impl Embedding {
    /// `tied` is the head, if that is the embedding too.
    pub(crate) fn load(source: &Architecture, tied: Option<Packed>, layout: &mut Layout) -> Result<Self, Error> {
        let tokens = match (tied, layout.quantization) {
            (Some(head), _) => Table::Packed(head),
            // So that the model is the one that a file of this quantisation holds.
            (None, Some(_)) => Table::Packed(layout.for_tokens(&source.embedding)?),
            (None, None) => Table::InFile(source.embedding.clone()),
        };
        Ok(Self {
            tokens,
            scale: source.embedding_scale,
            positions: source.positions.clone().map(Table::InFile),
            norm: Norm::optional(&source.embedding_norm),
            hidden: source.hidden,
        })
    }

    pub(crate) fn run(
        &self,
        panels: &Panels,
        table: &NodeTable,
        slots: &[usize],
        state: &mut Activations,
    ) -> Result<(), Error> {
        state.reshape(slots.len(), self.hidden);
        let mut values = vec![0.0; self.hidden];
        for (row, &slot) in slots.iter().enumerate() {
            values.fill(0.0);
            self.tokens.add_row(panels, table.token(slot) as usize, self.scale, &mut values)?;
            if let Some(positions) = &self.positions {
                positions.add_row(panels, table.position(slot), 1.0, &mut values)?;
            }
            if let Some(norm) = &self.norm {
                norm.apply_to_head(panels.level(), &mut values);
            }
            state.write_row(row, &values);
        }
        Ok(())
    }
}
