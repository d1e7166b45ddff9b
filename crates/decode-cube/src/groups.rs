//! Where a token lies among the groups of its row.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

/// The groups in a tile, and the threads in a cube. Every WebGPU adapter allows this many.
pub const COLUMNS: usize = 256;
/// The tokens in a group: one for each bit of a word.
pub const MEMBERS: usize = 32;
const TILE: usize = COLUMNS * MEMBERS;
/// Loads that a thread has in flight. With eight, a large GPU's threads keep its memory busy.
pub(crate) const LOADS: usize = 8;

/// How many groups a row has.
pub fn group_count(vocab_size: usize) -> usize {
    vocab_size.min(vocab_size.div_ceil(TILE) * COLUMNS)
}

/// The group that holds `token`. It is plain arithmetic, so the host can call it too.
#[cube]
pub fn group_of(token: usize) -> usize {
    token / TILE * COLUMNS + token % COLUMNS
}

/// Which member of its group `token` is.
#[cube]
pub fn member_of(token: usize) -> usize {
    token % TILE / COLUMNS
}

/// A member of a group. In the last tile it can be past the end of the row.
#[cube]
pub fn token_at(group: usize, member: usize) -> usize {
    group / COLUMNS * TILE + group % COLUMNS + member * COLUMNS
}
