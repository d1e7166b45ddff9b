//! As many nodes as one product takes, and all that the blocks need to know about them.

use decode_checkpoint::Rotary;
use decode_core::NodeTable;

use crate::Error;
use crate::activations::Activations;
use crate::blocks::{Ancestor, Sight, Tile, View, ancestors};
use crate::kept::{Kept, Newcomer, Walk};
use crate::weights::Weights;

#[derive(Debug, Default)]
pub(crate) struct Band {
    pub(crate) slots: Vec<usize>,
    pub(crate) positions: Vec<usize>,
    /// The rows whose logits are asked for.
    pub(crate) wanted: Vec<usize>,
    /// For each rotary table, each row's cosines and then its sines.
    pub(crate) rotations: Vec<Vec<f32>>,
    /// For each view of the cache.
    pub(crate) tiles: Vec<Vec<Tile>>,
    /// For each row, those that its convolutions see, nearest first.
    pub(crate) ancestors: Vec<Vec<Ancestor>>,
    pub(crate) walk: Walk,
    /// For each block that reads one.
    pub(crate) layer_inputs: Vec<Activations>,
    /// What passes from block to block.
    pub(crate) state: Activations,
}

impl Band {
    /// Takes on `nodes`, and makes room for them in `kept`.
    pub(crate) fn plan(
        &mut self,
        weights: &Weights,
        table: &NodeTable,
        kept: &mut Kept,
        nodes: &[Newcomer],
    ) -> Result<(), Error> {
        self.walk = kept.admit(table, nodes)?;
        self.place(&weights.rotaries, table, &Vec::from_iter(nodes.iter().map(|node| node.slot)));
        self.wanted.retain(|&row| nodes[row].wants_row);
        self.look(&weights.views, table, kept);
        self.ancestors = kept.convolved.as_ref().map(|trail| ancestors(table, trail, &self.slots)).unwrap_or_default();
        Ok(())
    }

    /// Takes on the nodes in `slots`, each of which asks for a row.
    pub(crate) fn place(&mut self, rotaries: &[Rotary], table: &NodeTable, slots: &[usize]) {
        self.slots = slots.to_vec();
        self.positions = slots.iter().map(|&slot| table.position(slot)).collect();
        self.wanted = (0..slots.len()).collect();
        self.rotations = rotaries.iter().map(|rotary| rotations(rotary, &self.positions)).collect();
    }

    /// Works out what the nodes attend to in each of `views`.
    pub(crate) fn look(&mut self, views: &[View], table: &NodeTable, kept: &mut Kept) {
        let tiles = |view: &View| view.tiles(table, kept.keys_and_values(view.window), &self.slots);
        self.tiles = views.iter().map(tiles).collect();
    }

    /// The same for rows that do not attend to their own paths. `sight` takes a row and the length of a window.
    pub(crate) fn look_at(
        &mut self,
        views: &[View],
        table: &NodeTable,
        kept: &mut Kept,
        sight: impl Fn(usize, usize) -> Sight,
    ) {
        let tiles = |view: &View| {
            let sights = (0..self.rows()).map(|row| sight(row, view.window.unwrap_or(usize::MAX)));
            view.tiles_seeing(table, kept.keys_and_values(view.window), sights)
        };
        self.tiles = views.iter().map(tiles).collect();
    }

    pub(crate) fn rows(&self) -> usize {
        self.slots.len()
    }

    /// One row's cosines and sines in a rotary table.
    pub(crate) fn rotation(&self, rotary: usize, row: usize) -> &[f32] {
        let width = self.rotations[rotary].len() / self.rows();
        &self.rotations[rotary][row * width..][..width]
    }
}

fn rotations(rotary: &Rotary, positions: &[usize]) -> Vec<f32> {
    let mut rotations = Vec::with_capacity(2 * rotary.frequencies.len() * positions.len());
    for &position in positions {
        for function in [f32::cos, f32::sin] {
            let angles = rotary.frequencies_at(position).map(|frequency| position as f32 * frequency);
            rotations.extend(angles.map(|angle| rotary.amplitude * function(angle)));
        }
    }
    rotations
}
