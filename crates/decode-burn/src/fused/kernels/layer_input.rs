//! The gate of a per-layer embedding. It also ends the block before it, which saves that block a launch.
//!
//! A cube takes one group of the gate's rows for one node. The gate is small, so each node reads it for itself.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;
use decode_checkpoint::Activation;

use super::buffer;
use super::normalise::{self, Norm, Scales, UNITS, scaled, spread};
use super::numbers::{Quad, Words};
use super::product::fold::cube_total;
use super::product::{After, Columns, Finish, finished};
use super::weights::{Encodings, GROUP_ROWS, OCTET, Piece, four_rows, levels, run_at, unpack_octet};

/// A block's result that is still to be added to the state: `(state + scale * norm(result)) * state_scale`.
#[derive(Clone, Copy)]
pub(crate) struct Pending<'a> {
    pub(crate) results: &'a Handle,
    /// It does not centre.
    pub(crate) norm: Option<&'a Norm>,
    pub(crate) scale: f32,
    pub(crate) state_scale: f32,
}

/// `activation(gate(state)) * inputs`, where the state has taken in what is pending.
pub(crate) struct Gating<'a> {
    pub(crate) states: &'a Handle,
    pub(crate) pending: Option<Pending<'a>>,
    pub(crate) activation: Activation,
    pub(crate) inputs: Columns<'a>,
    /// It gets that state. The cubes cannot write it back, as others are still reading.
    pub(crate) settled: &'a Handle,
    /// It gets `width` numbers for each node.
    pub(crate) target: &'a Handle,
    pub(crate) width: usize,
}

impl Gating<'_> {
    /// The outputs that one piece of the gate gives.
    pub(crate) fn launch(&self, client: &Client, nodes: usize, piece: &Piece) {
        let (run, Columns { buffer: inputs, first, stride }) = (piece.runs[0], self.inputs);
        let Pending { results, norm, scale, state_scale } =
            self.pending.unwrap_or(Pending { results: self.states, norm: None, scale: 0.0, state_scale: 1.0 });
        assert!(run.first_output + run.outputs <= self.width && first + self.width <= stride);
        assert!(norm.is_none_or(|norm| !norm.centres));
        let after = After { activation: Some(self.activation), is_gated: true, ..After::default() };
        // SAFETY: each buffer has a row for each node, as wide as the gate's inputs or outputs.
        unsafe {
            gate_inputs::launch_unchecked(
                client,
                CubeCount::Static(run.groups as u32, nodes as u32, 1),
                CubeDim::new_1d(UNITS as u32),
                piece.argument(),
                buffer(self.states, nodes * run.inputs),
                buffer(results, nodes * run.inputs),
                normalise::scales(norm, self.states),
                buffer(inputs, nodes * stride),
                buffer(self.settled, nodes * run.inputs),
                buffer(self.target, nodes * self.width),
                SizesLaunch::new(scale, state_scale, first, stride, self.width),
                after.argument(0.0, false),
                piece.encodings,
            );
        }
    }
}

#[derive(CubeLaunch, CubeType)]
struct Sizes {
    scale: f32,
    state_scale: f32,
    first_input: usize,
    inputs_stride: usize,
    width: usize,
}

#[cube(launch_unchecked)]
fn gate_inputs(
    weights: &[Words],
    states: &[f32],
    results: &[f32],
    scales: &Scales,
    inputs: &[f32],
    settled: &mut [f32],
    target: &mut [f32],
    sizes: &Sizes,
    finish: &Finish,
    #[comptime] encodings: Encodings,
) {
    let (unit, group, node) = (UNIT_POS as usize, CUBE_POS_X as usize, CUBE_POS_Y as usize);
    let (run, levels) = (run_at(weights, 0usize), levels(encodings));
    let hidden = run.octets * OCTET;
    let mut squares = 0.0f32;
    for column in range_stepped(unit, hidden, UNITS) {
        squares += results[node * hidden + column] * results[node * hidden + column];
    }
    let spread = spread(scales, squares, hidden);

    for strip in 0..2usize {
        let rows = four_rows(weights, &run, group, strip);
        let mut sums = Quad::new(0.0f32);
        for octet in range_stepped(unit, run.octets, UNITS) {
            let columns = unpack_octet(weights, &levels, &rows, octet, encodings);
            #[unroll]
            for input in 0..OCTET {
                let column = octet * OCTET + input;
                let added = sizes.scale * scaled(scales, results[node * hidden + column], spread, column);
                let state = (states[node * hidden + column] + added) * sizes.state_scale;
                if group == 0 && strip == 0 {
                    settled[node * hidden + column] = state;
                }
                sums = fma(columns[input], Quad::new(state), sums);
            }
        }
        let (totals, row) = (cube_total(sums, UNITS), group * GROUP_ROWS + 4 * strip + unit);
        if unit < 4 && row < run.outputs {
            let output = run.first_output + row;
            let input = inputs[node * sizes.inputs_stride + sizes.first_input + output];
            target[node * sizes.width + output] = finished(totals.extract_dynamic(unit), input, finish);
        }
    }
}
