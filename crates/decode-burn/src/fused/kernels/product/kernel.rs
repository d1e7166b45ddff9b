//! The kernel of the product.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use super::finish::{Finish, finished, merged};
use super::fold::{PARTIALS, fold, group_total, stage_len};
use super::share::{Share, Sizes, find_share, source_starts, target_row};
use super::{Before, Tile};
use crate::fused::kernels::numbers::{Quad, Words, lane_of};
use crate::fused::kernels::weights::{GROUP_ROWS, OCTET, first_row, four_rows, levels, unpack_octet};

impl Tile {
    /// A unit's sums start with this many quads, which hold the squares of the rows, four rows to a quad. Then each row
    /// has a quad for each of the two strips.
    fn squares(self) -> usize {
        if self.before == Before::Nothing { 0 } else { self.rows.div_ceil(4) }
    }
}

#[cube(launch_unchecked)]
pub(super) fn multiply(
    weights: &[Words],
    jobs: &[u32],
    source: &[Quad],
    scales: &[Quad],
    bias: &[f32],
    target: &mut [f32],
    sizes: &Sizes,
    finish: &Finish,
    #[comptime] tile: Tile,
) {
    let squares = comptime!(tile.squares());
    let count = comptime!(squares + 2 * tile.rows);
    let mut stage = Shared::<[Quad]>::new_slice(comptime!(stage_len(count, tile.units)));
    let mut partials = Shared::<[Quad]>::new_slice(comptime!(count * PARTIALS));

    let share = find_share(weights, jobs, sizes, tile);
    if share.rows == 0 {
        terminate!();
    }
    let inputs = f32::cast_from(share.run.octets * OCTET);
    let mut rows =
        SourceRows { starts: source_starts(jobs, &share, sizes, tile), means: zeros(comptime!(tile.rows.div_ceil(4))) };
    if comptime!(tile.before == Before::CentreAndScale) {
        find_means(source, &mut rows, &mut stage, &mut partials, share.run.octets, tile);
    }
    let mut sums = zeros(count);
    accumulate(weights, source, scales, &rows, &mut sums, &share, sizes.groups, tile);
    fold(&sums, squares + 2 * share.rows, &mut stage, &mut partials, count, tile.units);

    // A gate and its partner give one output.
    let per_group = GROUP_ROWS >> finish.is_gated as usize;
    let per_cube = per_group * sizes.groups;
    for item in range_stepped(UNIT_POS as usize, share.rows * per_cube, tile.units) {
        let (row, group, within) = (item / per_cube, item % per_cube / per_group, item % per_group);
        let output = (share.first_group + group) * per_group + within;
        if output < share.run.outputs {
            let mut factor = 1.0f32;
            if comptime!(tile.before != Before::Nothing) {
                let sum = lane_of(group_total(&partials, row / 4, group, sizes.groups), row % 4);
                factor /= (sum / inputs + finish.epsilon).sqrt();
            }
            let mut pair = Quad::new(0.0f32);
            #[unroll]
            for partner in 0..2usize {
                // Without a gate, the partner repeats the number and is not used.
                let strip = within / 4 + partner * finish.is_gated as usize;
                let sum = group_total(&partials, squares + 2 * row + strip, group, sizes.groups);
                let mut number = lane_of(sum, within % 4) * factor;
                if finish.has_bias == 1 {
                    number += bias[first_row(weights, &share.run, strip) + output - within + within % 4];
                }
                pair.insert(partner, number);
            }
            let column = sizes.target_first + share.run.first_output + output;
            let place = target_row(jobs, &share, row, tile) * sizes.target_stride + column;
            target[place] =
                merged(finished(pair.extract(0usize), pair.extract(1usize), finish), &*target, place, finish);
        }
    }
}

/// A cube's rows in the source.
#[derive(CubeType)]
struct SourceRows {
    starts: Array<usize>,
    /// Four rows to a quad.
    means: Array<Quad>,
}

#[cube]
fn zeros(#[comptime] count: usize) -> Array<Quad> {
    let mut quads = Array::<Quad>::new(count);
    #[unroll]
    for index in 0..count {
        quads[index] = Quad::new(0.0f32);
    }
    quads
}

/// Adds to one of the numbers in a list of quads.
#[cube]
fn add_at(quads: &mut Array<Quad>, #[comptime] index: usize, number: f32) {
    let mut quad = quads[comptime!(index / 4)];
    quad.insert(comptime!(index % 4), quad.extract(comptime!(index % 4)) + number);
    quads[comptime!(index / 4)] = quad;
}

#[cube]
fn find_means(
    source: &[Quad],
    rows: &mut SourceRows,
    stage: &mut [Quad],
    partials: &mut [Quad],
    octets: usize,
    #[comptime] tile: Tile,
) {
    for quad in range_stepped(UNIT_POS as usize, 2 * octets, tile.units) {
        #[unroll]
        for row in 0..tile.rows {
            add_at(&mut rows.means, row, source[rows.starts[row] + quad].vector_sum());
        }
    }
    let count = comptime!(tile.rows.div_ceil(4));
    fold(&rows.means, count, stage, partials, count, tile.units);
    #[unroll]
    for index in 0..count {
        rows.means[index] = group_total(&*partials, index, 0usize, 1usize) / Quad::new(f32::cast_from(octets * OCTET));
    }
}

/// Adds this unit's share of the inputs to `sums`.
#[cube]
fn accumulate(
    weights: &[Words],
    source: &[Quad],
    scales: &[Quad],
    rows: &SourceRows,
    sums: &mut Array<Quad>,
    share: &Share,
    groups: usize,
    #[comptime] tile: Tile,
) {
    let levels = levels(tile.encodings);
    let unit = UNIT_POS as usize;
    // Groups past the last repeat it.
    let group = (share.first_group + unit % groups).min(share.run.groups - 1);
    let left = four_rows(weights, &share.run, group, 0usize);
    let right = four_rows(weights, &share.run, group, 1usize);
    for octet in range_stepped(unit / groups, share.run.octets, tile.units / groups) {
        let mut step = Step {
            octet,
            left: unpack_octet(weights, &levels, &left, octet, tile.encodings),
            right: unpack_octet(weights, &levels, &right, octet, tile.encodings),
            scales: zeros(2usize),
        };
        if comptime!(tile.before != Before::Nothing) {
            step.scales[0] = scales[share.first_scale + 2 * octet];
            step.scales[1] = scales[share.first_scale + 2 * octet + 1];
        }
        #[unroll]
        for row in 0..tile.rows {
            if comptime!(!tile.is_routed || row == 0) {
                add_row(source, rows, &step, sums, row, tile);
            } else if share.rows > row {
                // Most experts have far fewer rows than the call.
                add_row(source, rows, &step, sums, row, tile);
            }
        }
    }
}

/// What all rows need of eight inputs: their weights in the two strips, and the factors of the norm.
#[derive(CubeType)]
struct Step {
    octet: usize,
    left: Array<Quad>,
    right: Array<Quad>,
    scales: Array<Quad>,
}

#[cube]
fn add_row(
    source: &[Quad],
    rows: &SourceRows,
    step: &Step,
    sums: &mut Array<Quad>,
    #[comptime] row: usize,
    #[comptime] tile: Tile,
) {
    let first = comptime!(tile.squares() + 2 * row);
    let mut left = sums[first];
    let mut right = sums[comptime!(first + 1)];
    #[unroll]
    for half in 0..2usize {
        let mut inputs = source[rows.starts[row] + 2 * step.octet + half];
        if comptime!(tile.before == Before::CentreAndScale) {
            inputs -= Quad::new(rows.means[comptime!(row / 4)].extract(comptime!(row % 4)));
        }
        if comptime!(tile.before != Before::Nothing) {
            add_at(sums, row, inputs.dot(inputs));
            inputs *= step.scales[half];
        }
        #[unroll]
        for lane in 0..4usize {
            let input = Quad::new(inputs.extract(lane));
            left = fma(step.left[comptime!(4 * half + lane)], input, left);
            right = fma(step.right[comptime!(4 * half + lane)], input, right);
        }
    }
    sums[first] = left;
    sums[comptime!(first + 1)] = right;
}
