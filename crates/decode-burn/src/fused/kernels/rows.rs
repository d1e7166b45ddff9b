//! Kernels that move rows from one buffer to another.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{UNITS, buffer};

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
