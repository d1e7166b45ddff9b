//! Takes rows out of an embedding.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::numbers::{Quad, Words};
use super::weights::{Encodings, Piece, levels, octet_of_row, run_at};
use super::{UNITS, buffer};
use crate::fused::kernels::call::{self, DeviceCall};

/// What a node's row of an embedding is found by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    /// Its row becomes the node's state.
    Token,
    /// Its row is added to the node's state.
    Position,
}

/// Puts the rows that a piece of one matrix has for a call's nodes, times `scale`, into their states.
pub(crate) fn look_up(client: &Client, piece: &Piece, key: Key, scale: f32, call: &DeviceCall, states: &Handle) {
    // SAFETY: the kernel reads only rows that the piece has, and writes one row for each node of the call.
    unsafe {
        look_up_rows::launch_unchecked(
            client,
            CubeCount::Static(call.nodes() as u32, 1, 1),
            CubeDim::new_1d(UNITS as u32),
            piece.argument(),
            buffer(call.words(), 0),
            buffer(states, call.nodes() * piece.runs[0].inputs),
            scale,
            key == Key::Position,
            piece.encodings,
        );
    }
}

#[cube(launch_unchecked)]
fn look_up_rows(
    weights: &[Words],
    call: &[u32],
    states: &mut [Quad],
    scale: f32,
    #[comptime] by_position: bool,
    #[comptime] encodings: Encodings,
) {
    let node = CUBE_POS_X as usize;
    if node >= call[call::NODES] as usize {
        terminate!();
    }
    let run = run_at(weights, 0usize);
    let row = call::field(call, node, comptime!(if by_position { call::POSITION } else { call::TOKEN }));
    if row < run.first_output || row >= run.first_output + run.outputs {
        terminate!();
    }
    let levels = levels(encodings);
    for octet in range_stepped(UNIT_POS as usize, run.octets, UNITS) {
        let halves = octet_of_row(weights, &levels, &run, row - run.first_output, octet, encodings);
        #[unroll]
        for half in 0..2usize {
            let place = 2 * (node * run.octets + octet) + half;
            let mut state = halves[half] * Quad::new(scale);
            if by_position {
                state += states[place];
            }
            states[place] = state;
        }
    }
}
