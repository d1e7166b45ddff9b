//! Adds up the sums of the units of a cube, through shared memory.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use crate::fused::kernels::numbers::Quad;

/// The sums of a cube's units are first added up to this many. It is a multiple of any number of groups.
pub(super) const PARTIALS: usize = 16;
/// The most quads of shared memory through which they pass.
const STAGE: usize = 1024;

/// How many of a unit's `count` sums are staged together.
fn at_once(count: usize, units: usize) -> usize {
    count.min(STAGE / units).min(units / PARTIALS)
}

/// The quads of the stage for `count` sums.
pub(super) fn stage_len(count: usize, units: usize) -> usize {
    at_once(count, units) * units
}

/// Adds the first `needed` of the units' `count` sums up to [`PARTIALS`] partial ones each. Unit `u` goes into partial
/// `u % PARTIALS`, so groups stay apart.
#[cube]
pub(super) fn fold(
    sums: &Array<Quad>,
    needed: usize,
    stage: &mut [Quad],
    partials: &mut [Quad],
    #[comptime] count: usize,
    #[comptime] units: usize,
) {
    let unit = UNIT_POS as usize;
    let at_once = comptime!(at_once(count, units));
    #[unroll]
    for round in 0..comptime!(count.div_ceil(at_once)) {
        let first = comptime!(round * at_once);
        let staged = comptime!(Ord::min(at_once, count - first));
        if needed > first {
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
}

#[cube]
pub(super) fn group_total(partials: &[Quad], sum: usize, group: usize, groups: usize) -> Quad {
    let mut total = Quad::new(0.0f32);
    for partial in range_stepped(group, PARTIALS, groups) {
        total += partials[sum * PARTIALS + partial];
    }
    total
}

/// The sum of one quad from each unit. Every unit of the cube must call it.
#[cube]
pub(crate) fn cube_total(own: Quad, #[comptime] units: usize) -> Quad {
    let mut stage = Shared::<[Quad]>::new_slice(units);
    let mut partials = Shared::<[Quad]>::new_slice(PARTIALS);
    let mut sums = Array::<Quad>::new(1usize);
    sums[0] = own;
    fold(&sums, 1usize, &mut stage, &mut partials, 1usize, units);
    group_total(&partials, 0usize, 0usize, 1usize)
}
