//! The kernel of the product.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use super::finish::{Finish, write};
use super::fold::{PARTIALS, STAGE, fold, group_total};
use super::{Before, GROUP_OUTPUTS, OCTET, Tile};
use crate::fused::kernels::numbers::{Quad, Words, widen, words};

const GROUP_QUADS: usize = GROUP_OUTPUTS / 4;

#[derive(CubeLaunch, CubeType)]
pub(super) struct Sizes {
    rows: usize,
    /// The inputs, in eights.
    octets: usize,
    pub(super) first_output: usize,
    pub(super) outputs: usize,
    /// The length of a row of the target.
    pub(super) width: usize,
    groups: usize,
}

#[cube(launch_unchecked)]
pub(super) fn multiply(
    weights: &[Words],
    source: &[Quad],
    scales: &[Quad],
    bias: &[f32],
    target: &mut [f32],
    sizes: &Sizes,
    finish: &Finish,
    #[comptime] tile: Tile,
) {
    // The sums are a quad of outputs for each row, and then the rows' squares, four rows to a quad.
    let products = comptime!(tile.rows * GROUP_QUADS);
    let count = comptime!(products + if tile.before == Before::Nothing { 0 } else { tile.rows.div_ceil(4) });
    let mut stage = Shared::<[Quad]>::new_slice(STAGE);
    let mut partials = Shared::<[Quad]>::new_slice(comptime!(count * PARTIALS));

    let mut means = zeros(comptime!(tile.rows.div_ceil(4)));
    if comptime!(tile.before == Before::CentreAndScale) {
        find_means(source, &mut means, &mut stage, &mut partials, sizes, tile);
    }
    let mut sums = zeros(count);
    accumulate(weights, source, scales, &means, &mut sums, sizes, tile);
    fold(&sums, &mut stage, &mut partials, count, tile.units);

    for item in range_stepped(UNIT_POS as usize, products * sizes.groups, tile.units) {
        let (group, sum) = (item % sizes.groups, item / sizes.groups);
        let (row, quad) = (sum / GROUP_QUADS, sum % GROUP_QUADS);
        let mut outputs = group_total(&partials, sum, group, sizes.groups);
        if comptime!(tile.before != Before::Nothing) {
            let squares = group_total(&partials, products + row / 4, group, sizes.groups).extract_dynamic(row % 4);
            outputs /= Quad::new((squares / f32::cast_from(sizes.octets * OCTET) + finish.epsilon).sqrt());
        }
        let row = CUBE_POS_X as usize * tile.rows + row;
        if row < sizes.rows {
            write(outputs, bias, target, row, first_output(group, sizes) + 4 * quad, sizes, finish);
        }
    }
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

#[cube]
fn first_output(group: usize, sizes: &Sizes) -> usize {
    (CUBE_POS_Y as usize * sizes.groups + group) * GROUP_OUTPUTS
}

/// The first quad of one of this cube's rows. Rows past the last repeat it.
#[cube]
fn row_start(row: usize, sizes: &Sizes, #[comptime] tile: Tile) -> usize {
    (CUBE_POS_X as usize * tile.rows + row).min(sizes.rows - 1) * 2 * sizes.octets
}

/// Adds to one of the numbers in a list of quads.
#[cube]
fn add_at(quads: &mut Array<Quad>, #[comptime] index: usize, number: f32) {
    let mut quad = quads[comptime!(index / 4)];
    quad.insert(comptime!(index % 4), quad.extract(comptime!(index % 4)) + number);
    quads[comptime!(index / 4)] = quad;
}

/// Leaves the mean of each of this cube's rows in `means`, four rows to a quad.
#[cube]
fn find_means(
    source: &[Quad],
    means: &mut Array<Quad>,
    stage: &mut [Quad],
    partials: &mut [Quad],
    sizes: &Sizes,
    #[comptime] tile: Tile,
) {
    for quad in range_stepped(UNIT_POS as usize, 2 * sizes.octets, tile.units) {
        #[unroll]
        for row in 0..tile.rows {
            add_at(means, row, source[row_start(row, sizes, tile) + quad].vector_sum());
        }
    }
    let count = comptime!(tile.rows.div_ceil(4));
    fold(&*means, stage, partials, count, tile.units);
    #[unroll]
    for index in 0..count {
        means[index] = group_total(&*partials, index, 0usize, 1usize) / Quad::new(f32::cast_from(sizes.octets * OCTET));
    }
}

/// Adds this unit's share of the inputs to `sums`.
#[cube]
fn accumulate(
    weights: &[Words],
    source: &[Quad],
    scales: &[Quad],
    means: &Array<Quad>,
    sums: &mut Array<Quad>,
    sizes: &Sizes,
    #[comptime] tile: Tile,
) {
    let unit = UNIT_POS as usize;
    let first = first_output(unit % sizes.groups, sizes);
    let stride = tile.units / sizes.groups;
    for octet in range_stepped(unit / sizes.groups, sizes.octets, stride) {
        let loaded = load(weights, first, octet, sizes, tile);
        #[unroll]
        for half in 0..2usize {
            let columns = columns(&loaded, half, tile);
            let mut scale = Quad::new(1.0f32);
            if comptime!(tile.before != Before::Nothing) {
                scale = scales[2 * octet + half];
            }
            #[unroll]
            for row in 0..tile.rows {
                let mut inputs = source[row_start(row, sizes, tile) + 2 * octet + half];
                if comptime!(tile.before == Before::CentreAndScale) {
                    inputs -= Quad::new(means[comptime!(row / 4)].extract(comptime!(row % 4)));
                }
                if comptime!(tile.before != Before::Nothing) {
                    add_at(sums, comptime!(4 * tile.rows * GROUP_QUADS + row), inputs.dot(inputs));
                    inputs *= scale;
                }
                #[unroll]
                for quad in 0..GROUP_QUADS {
                    let mut sum = sums[comptime!(row * GROUP_QUADS + quad)];
                    #[unroll]
                    for input in 0..4usize {
                        sum = fma(columns[comptime!(4 * quad + input)], Quad::new(inputs.extract(input)), sum);
                    }
                    sums[comptime!(row * GROUP_QUADS + quad)] = sum;
                }
            }
        }
    }
}

/// Loads eight weights of each of a group's outputs. Outputs past the last repeat it.
#[cube]
fn load(weights: &[Words], first: usize, octet: usize, sizes: &Sizes, #[comptime] tile: Tile) -> Array<Words> {
    let parts = comptime!(tile.format.size() / 2);
    let mut loaded = Array::<Words>::new(comptime!(GROUP_OUTPUTS * parts));
    #[unroll]
    for output in 0..GROUP_OUTPUTS {
        let start = ((first + output).min(sizes.outputs - 1) * sizes.octets + octet) * parts;
        #[unroll]
        for part in 0..parts {
            loaded[comptime!(output * parts + part)] = weights[start + part];
        }
    }
    loaded
}

/// Widens one half of what was loaded. For each quad of outputs, it gives their weights for each of four inputs.
#[cube]
fn columns(loaded: &Array<Words>, #[comptime] half: usize, #[comptime] tile: Tile) -> Array<Quad> {
    let size = comptime!(tile.format.size());
    let mut columns = Array::<Quad>::new(GROUP_OUTPUTS);
    #[unroll]
    for column in 0..GROUP_OUTPUTS {
        let mut packed = words(0u32);
        #[unroll]
        for lane in 0..4usize {
            let output = comptime!(column / 4 * 4 + lane);
            let word = comptime!((output * OCTET + 4 * half + column % 4) * size / 4);
            packed.insert(lane, loaded[comptime!(word / 4)].extract(comptime!(word % 4)));
        }
        columns[column] = widen(packed, comptime!(column % 2 == 1), tile.format);
    }
    columns
}
