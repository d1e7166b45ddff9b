//! Adds up the sums of the units of a cube, through shared memory.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use crate::fused::kernels::numbers::Quad;

/// The sums of a cube's units are first added up to this many. It is a multiple of any number of groups.
pub(super) const PARTIALS: usize = 16;
/// The quads of shared memory through which they pass.
pub(super) const STAGE: usize = 1024;

/// Adds each of the units' `count` sums up to [`PARTIALS`] partial ones. Unit `u` goes into partial `u % PARTIALS`, so
/// groups stay apart.
#[cube]
pub(super) fn fold(
    sums: &Array<Quad>,
    stage: &mut [Quad],
    partials: &mut [Quad],
    #[comptime] count: usize,
    #[comptime] units: usize,
) {
    let unit = UNIT_POS as usize;
    let at_once = comptime!(Ord::min(STAGE / units, units / PARTIALS));
    #[unroll]
    for round in 0..comptime!(count.div_ceil(at_once)) {
        let first = comptime!(round * at_once);
        let staged = comptime!(Ord::min(at_once, count - first));
        #[unroll]
        for index in 0..staged {
            stage[index * units + unit] = sums[comptime!(first + index)];
        }
        sync_cube();
        if unit < staged * PARTIALS {
            let mut partial = Quad::new(0.0f32);
            for step in 0..comptime!(units / PARTIALS) {
                partial += stage[unit / PARTIALS * units + step * PARTIALS + unit % PARTIALS];
            }
            partials[first * PARTIALS + unit] = partial;
        }
        sync_cube();
    }
}

#[cube]
pub(super) fn group_total(partials: &[Quad], sum: usize, group: usize, groups: usize) -> Quad {
    let mut total = Quad::new(0.0f32);
    for partial in range_stepped(group, PARTIALS, groups) {
        total += partials[sum * PARTIALS + partial];
    }
    total
}
