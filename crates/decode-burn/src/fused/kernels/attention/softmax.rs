//! Running softmaxes, and how those of several teams or cubes become one.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use super::heads::{Gate, Source, gate_factor};
use crate::fused::kernels::UNITS;
use crate::fused::kernels::numbers::Quad;

/// A score below any that matters. A shader need not handle infinity.
const NO_SCORE: f32 = -1e30;

/// A part is a weighted sum of values, then the highest score, then the sum of the weights.
#[cube]
pub(super) fn part_len(head_dim: usize) -> usize {
    head_dim + 2
}

/// A sum of values, weighted by the powers of their scores less the highest score.
#[derive(CubeType, CubeTypeMut)]
pub(super) struct Softmax {
    pub(super) values: Quad,
    pub(super) highest: f32,
    pub(super) weights: f32,
}

#[cube]
pub(super) fn empty() -> Softmax {
    Softmax { values: Quad::new(0.0f32), highest: f32::new(NO_SCORE), weights: 0.0f32 }
}

#[cube]
impl Softmax {
    /// Takes in another such sum. One value is a sum whose weights are 1.
    pub(super) fn add(&mut self, values: Quad, highest: f32, weights: f32) {
        let overall = self.highest.max(highest);
        let (old, new) = ((self.highest - overall).exp(), (highest - overall).exp());
        self.values = self.values * Quad::new(old) + values * Quad::new(new);
        self.weights = self.weights * old + weights * new;
        self.highest = overall;
    }
}

/// The sum of all teams' sums, in the units of the first team.
#[cube]
pub(super) fn join_teams(own: &Softmax, #[comptime] teams: usize, #[comptime] quads: usize) -> Softmax {
    let mut values = Shared::<[Quad]>::new_slice(UNITS);
    let mut highest = Shared::<[f32]>::new_slice(UNITS);
    let mut weights = Shared::<[f32]>::new_slice(UNITS);
    let unit = UNIT_POS as usize;
    values[unit] = own.values;
    highest[unit] = own.highest;
    weights[unit] = own.weights;
    sync_cube();
    let mut total = empty();
    if unit < quads {
        for team in 0..teams {
            let other = team * quads + unit;
            total.add(values[other], highest[other], weights[other]);
        }
    }
    total
}

/// A unit takes one number of one node's result, which has `width` numbers.
#[cube(launch_unchecked)]
pub(super) fn join_parts(
    parts: &[f32],
    target: &mut [f32],
    queries: &Source,
    gate: &Gate,
    nodes: usize,
    width: usize,
    splits: usize,
    head_dim: usize,
) {
    if ABSOLUTE_POS >= nodes * width {
        terminate!();
    }
    let (head, dim) = (ABSOLUTE_POS / head_dim, ABSOLUTE_POS % head_dim);
    let mut total = empty();
    for split in 0..splits {
        let start = (head * splits + split) * part_len(head_dim);
        total.add(Quad::new(parts[start + dim]), parts[start + head_dim], parts[start + head_dim + 1]);
    }
    let factor = gate_factor(queries, gate, ABSOLUTE_POS / width, ABSOLUTE_POS % width);
    target[ABSOLUTE_POS] = total.values.extract(0usize) / total.weights * factor;
}
