//! Kernels that move rows: out of an embedding, and from one buffer to another.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::numbers::{Format, Quad, unpack};
use super::{UNITS, buffer};
use crate::fused::call::{self, DeviceCall};

/// Some rows of an embedding, from row `first` on.
pub(crate) struct Table<'a> {
    pub(crate) weights: &'a Handle,
    pub(crate) format: Format,
    pub(crate) first: usize,
    pub(crate) rows: usize,
    /// A multiple of 4.
    pub(crate) width: usize,
}

/// What a node's row of an embedding is found by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    /// Its row becomes the node's state.
    Token,
    /// Its row is added to the node's state.
    Position,
}

/// Puts the rows that `table` has for a call's nodes into their states.
pub(crate) fn look_up(client: &Client, table: &Table<'_>, key: Key, call: &DeviceCall, states: &Handle) {
    // SAFETY: the kernel reads only rows that the table has, and writes one row for each node of the call.
    unsafe {
        look_up_rows::launch_unchecked(
            client,
            CubeCount::Static(call.nodes() as u32, 1, 1),
            CubeDim::new_1d(UNITS as u32),
            table.format.size(),
            buffer(table.weights, table.rows * table.width * table.format.size() / 4),
            buffer(call.words(), 0),
            buffer(states, call.nodes() * table.width),
            table.first,
            table.rows,
            table.width / 4,
            key == Key::Position,
            table.format,
        );
    }
}

#[cube(launch_unchecked)]
fn look_up_rows<N: Size>(
    table: &[Vector<u32, N>],
    call: &[u32],
    states: &mut [Quad],
    first: usize,
    rows: usize,
    quads: usize,
    #[comptime] by_position: bool,
    #[comptime] format: Format,
) {
    let node = CUBE_POS_X as usize;
    if node >= call[call::NODES] as usize {
        terminate!();
    }
    let row = call::field(call, node, comptime!(if by_position { call::POSITION } else { call::TOKEN }));
    if row < first || row >= first + rows {
        terminate!();
    }
    for quad in range_stepped(UNIT_POS as usize, quads, UNITS) {
        let mut state = unpack(table[(row - first) * quads + quad], format);
        if by_position {
            state += states[node * quads + quad];
        }
        states[node * quads + quad] = state;
    }
}

/// Copies the first `words` words of `source` to `target`.
pub(crate) fn copy(client: &Client, source: &Handle, target: &Handle, words: usize) {
    // Enough to fill a large device, and far below any device's limit.
    const MOST_CUBES: usize = 4096;
    // SAFETY: both buffers have `words` words.
    unsafe {
        copy_words::launch_unchecked(
            client,
            CubeCount::Static(words.div_ceil(UNITS).clamp(1, MOST_CUBES) as u32, 1, 1),
            CubeDim::new_1d(UNITS as u32),
            buffer(source, words),
            buffer(target, words),
            words,
        );
    }
}

#[cube(launch_unchecked)]
fn copy_words(source: &[u32], target: &mut [u32], words: usize) {
    for word in range_stepped(ABSOLUTE_POS, words, CUBE_COUNT_X as usize * UNITS) {
        target[word] = source[word];
    }
}

/// Copies some rows of `source`, each of `width` words, to `target`. It takes at least one.
pub(crate) fn gather(client: &Client, source: &Handle, rows: &[u32], target: &Handle, width: usize) {
    let reach = rows.iter().max().map_or(0, |&last| last as usize + 1);
    let listed = client.create_from_slice(u32::as_bytes(rows));
    // SAFETY: the source has the highest of the rows, and the target has room for them all.
    unsafe {
        gather_rows::launch_unchecked(
            client,
            CubeCount::Static(rows.len() as u32, 1, 1),
            CubeDim::new_1d(UNITS as u32),
            buffer(source, reach * width),
            buffer(&listed, rows.len()),
            buffer(target, rows.len() * width),
            width,
        );
    }
}

#[cube(launch_unchecked)]
fn gather_rows(source: &[u32], rows: &[u32], target: &mut [u32], width: usize) {
    let index = CUBE_POS_X as usize;
    for word in range_stepped(UNIT_POS as usize, width, UNITS) {
        target[index * width + word] = source[rows[index] as usize * width + word];
    }
}
