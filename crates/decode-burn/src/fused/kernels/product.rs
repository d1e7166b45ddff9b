//! A matrix times a few rows, with the norm before it and the bias, activation and residual after it.
//!
//! The matrix is stored as in its file, one output after another. A cube takes a few outputs and up to 16 rows. Its
//! units form *groups*: each group has outputs of its own, and the units of a group share out the inputs, eight at a
//! time. So a weight is loaded by one unit, once, and serves every row while it is in a register.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::buffer;
use super::numbers::{Format, Quad, Words, widen, words};

/// A matrix's inputs come in multiples of this.
pub(crate) const OCTET: usize = 8;
/// The rows that a cube can take. Each has a kernel of its own, as its sums live in registers.
pub(crate) const TILE_ROWS: [usize; 4] = [1, 4, 8, 16];
/// The sums of a cube's units are first added up to this many. It is a multiple of any number of groups.
const PARTIALS: usize = 16;
/// The quads of shared memory through which they pass.
const STAGE: usize = 1024;

/// The rows of the tile that serves a call of `rows` rows.
fn tile_rows(rows: usize) -> usize {
    TILE_ROWS.into_iter().find(|&tile| rows <= tile).unwrap_or(TILE_ROWS[TILE_ROWS.len() - 1])
}

/// The rows for which a call of `rows` rows does the work.
pub(crate) fn tiled_rows(rows: usize) -> usize {
    rows.next_multiple_of(tile_rows(rows))
}

/// What is done to a row before it is multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Before {
    Nothing,
    /// It is divided by its root mean square, and multiplied by the scales.
    Scale,
    /// Its mean is taken off first.
    CentreAndScale,
}

/// What is done to an output once it has its bias.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct After {
    pub(crate) activation: Option<Activation>,
    /// Outputs come in pairs. The first is activated and multiplied by the second, and they give one number.
    pub(crate) is_gated: bool,
    /// It is added to what the buffer holds.
    pub(crate) is_residual: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activation {
    Silu,
    GeluTanh,
}

/// One launch: some outputs of a matrix, for all rows.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a> {
    pub(crate) weights: &'a Handle,
    pub(crate) format: Format,
    /// The place of these outputs in the whole matrix. It is even if they are gated.
    pub(crate) first_output: usize,
    pub(crate) outputs: usize,
    pub(crate) inputs: usize,
    pub(crate) before: Before,
    /// One factor for each input, unless nothing is done before.
    pub(crate) scales: Option<&'a Handle>,
    pub(crate) epsilon: f32,
    /// One number for each output of the whole matrix.
    pub(crate) bias: Option<&'a Handle>,
    pub(crate) after: After,
    /// Whether the device's driver runs on the CPU, where each unit of a cube has a price.
    pub(crate) on_cpu: bool,
}

/// What is compiled into a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tile {
    pub(crate) rows: usize,
    /// The outputs of a group, in fours.
    pub(crate) quads: usize,
    pub(crate) units: usize,
    pub(crate) prefetch: bool,
    pub(crate) format: Format,
    pub(crate) before: Before,
}

impl Product<'_> {
    /// Multiplies `rows` rows of `source`, and writes rows of `width` numbers to `target`.
    pub(crate) fn launch(&self, client: &Client, rows: usize, source: &Handle, target: &Handle, width: usize) {
        let tile = Tile {
            rows: tile_rows(rows),
            quads: 2,
            units: if self.on_cpu { 32 } else { 256 },
            prefetch: false,
            format: self.format,
            before: self.before,
        };
        let groups = if self.on_cpu { 8 } else { (self.outputs / 8 / 256).clamp(1, 8).next_power_of_two() };
        self.launch_tile(client, rows, source, target, width, tile, groups);
    }

    pub(crate) fn launch_tile(
        &self,
        client: &Client,
        rows: usize,
        source: &Handle,
        target: &Handle,
        width: usize,
        tile: Tile,
        groups: usize,
    ) {
        let Self { first_output, outputs, inputs, after, .. } = *self;
        let end = first_output + outputs;
        assert!(inputs.is_multiple_of(OCTET) && (if after.is_gated { end / 2 } else { end }) <= width);
        assert_eq!(self.scales.is_none(), self.before == Before::Nothing);
        let optional = |handle: Option<&Handle>, words| match handle {
            Some(handle) => buffer(handle, words),
            None => buffer(self.weights, 0),
        };
        let cubes = outputs.div_ceil(4 * tile.quads * groups).max(1);
        // SAFETY: `buffer` checks the sizes within which the kernel stays. It clamps the rows and outputs that it
        // reads, and skips those past the end when it writes.
        unsafe {
            multiply::launch_unchecked(
                client,
                // Cubes that read the same weights run together, so that all but one find them in the cache.
                CubeCount::Static(rows.div_ceil(tile.rows) as u32, cubes as u32, 1),
                CubeDim::new_1d(tile.units as u32),
                buffer(self.weights, outputs * inputs * self.format.size() / 4),
                buffer(source, rows * inputs),
                optional(self.scales, inputs),
                optional(self.bias, end),
                buffer(target, rows * width),
                SizesLaunch::new(rows, inputs / OCTET, first_output, outputs, width, groups),
                FinishLaunch::new(
                    self.epsilon,
                    self.bias.is_some().into(),
                    (after.activation == Some(Activation::Silu)).into(),
                    (after.activation == Some(Activation::GeluTanh)).into(),
                    after.is_gated.into(),
                    after.is_residual.into(),
                ),
                tile,
            );
        }
    }
}

#[derive(CubeLaunch, CubeType)]
struct Sizes {
    rows: usize,
    /// The inputs, in eights.
    octets: usize,
    first_output: usize,
    outputs: usize,
    /// The length of a row of the target.
    width: usize,
    groups: usize,
}

/// Each flag is 0 or 1.
#[derive(CubeLaunch, CubeType)]
struct Finish {
    epsilon: f32,
    has_bias: u32,
    is_silu: u32,
    is_gelu: u32,
    is_gated: u32,
    is_residual: u32,
}

#[cube(launch_unchecked)]
fn multiply(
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
    let products = comptime!(tile.rows * tile.quads);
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
        let (row, quad) = (sum / tile.quads, sum % tile.quads);
        let mut outputs = group_total(&partials, sum, group, sizes.groups);
        if comptime!(tile.before != Before::Nothing) {
            let squares = group_total(&partials, products + row / 4, group, sizes.groups).extract_dynamic(row % 4);
            outputs /= Quad::new((squares / f32::cast_from(sizes.octets * OCTET) + finish.epsilon).sqrt());
        }
        let row = CUBE_POS_X as usize * tile.rows + row;
        if row < sizes.rows {
            write(outputs, bias, target, row, first_output(group, sizes, tile) + 4 * quad, sizes, finish);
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
fn first_output(group: usize, sizes: &Sizes, #[comptime] tile: Tile) -> usize {
    (CUBE_POS_Y as usize * sizes.groups + group) * comptime!(4 * tile.quads)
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
    let first = first_output(unit % sizes.groups, sizes, tile);
    let stride = tile.units / sizes.groups;
    let loads = comptime!(4 * tile.quads * tile.format.size() / 2);
    let mut next = Array::<Words>::new(loads);
    if comptime!(tile.prefetch) {
        if unit / sizes.groups < sizes.octets {
            load(weights, &mut next, first, unit / sizes.groups, sizes, tile);
        }
    }
    for octet in range_stepped(unit / sizes.groups, sizes.octets, stride) {
        let mut loaded = Array::<Words>::new(loads);
        if comptime!(tile.prefetch) {
            #[unroll]
            for index in 0..loads {
                loaded[index] = next[index];
            }
            if octet + stride < sizes.octets {
                load(weights, &mut next, first, octet + stride, sizes, tile);
            }
        } else {
            load(weights, &mut loaded, first, octet, sizes, tile);
        }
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
                    add_at(sums, comptime!(4 * tile.rows * tile.quads + row), inputs.dot(inputs));
                    inputs *= scale;
                }
                #[unroll]
                for quad in 0..tile.quads {
                    let mut sum = sums[comptime!(row * tile.quads + quad)];
                    #[unroll]
                    for input in 0..4usize {
                        sum = fma(columns[comptime!(4 * quad + input)], Quad::new(inputs.extract(input)), sum);
                    }
                    sums[comptime!(row * tile.quads + quad)] = sum;
                }
            }
        }
    }
}

/// Loads eight weights of each of a group's outputs. Outputs past the last repeat it.
#[cube]
fn load(
    weights: &[Words],
    loaded: &mut Array<Words>,
    first: usize,
    octet: usize,
    sizes: &Sizes,
    #[comptime] tile: Tile,
) {
    let parts = comptime!(tile.format.size() / 2);
    #[unroll]
    for output in 0..comptime!(4 * tile.quads) {
        let start = ((first + output).min(sizes.outputs - 1) * sizes.octets + octet) * parts;
        #[unroll]
        for part in 0..parts {
            loaded[comptime!(output * parts + part)] = weights[start + part];
        }
    }
}

/// Widens one half of what was loaded. For each quad of outputs, it gives their weights for each of four inputs.
#[cube]
fn columns(loaded: &Array<Words>, #[comptime] half: usize, #[comptime] tile: Tile) -> Array<Quad> {
    let size = comptime!(tile.format.size());
    let mut columns = Array::<Quad>::new(comptime!(4 * tile.quads));
    #[unroll]
    for column in 0..comptime!(4 * tile.quads) {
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

/// Adds each of the units' `count` sums up to [`PARTIALS`] partial ones. Unit `u` goes into partial `u % PARTIALS`, so
/// groups stay apart.
#[cube]
fn fold(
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
fn group_total(partials: &[Quad], sum: usize, group: usize, groups: usize) -> Quad {
    let mut total = Quad::new(0.0f32);
    for partial in range_stepped(group, PARTIALS, groups) {
        total += partials[sum * PARTIALS + partial];
    }
    total
}

/// Finishes four outputs of a row, from output `first` on, and writes those that exist.
#[cube]
fn write(outputs: Quad, bias: &[f32], target: &mut [f32], row: usize, first: usize, sizes: &Sizes, finish: &Finish) {
    let mut gate = 0.0f32;
    #[unroll]
    for lane in 0..4usize {
        if first + lane < sizes.outputs {
            let output = sizes.first_output + first + lane;
            let mut number = outputs.extract(lane);
            if finish.has_bias == 1 {
                number += bias[output];
            }
            if finish.is_gated == 0 {
                number = activate(number, finish);
                if finish.is_residual == 1 {
                    number += target[row * sizes.width + output];
                }
                target[row * sizes.width + output] = number;
            } else if comptime!(lane % 2 == 0) {
                gate = activate(number, finish);
            } else {
                target[row * sizes.width + output / 2] = gate * number;
            }
        }
    }
}

#[cube]
fn activate(x: f32, finish: &Finish) -> f32 {
    let mut activated = x;
    if finish.is_silu == 1 {
        activated = x * sigmoid(x);
    }
    if finish.is_gelu == 1 {
        // (1 + tanh(y)) / 2 is sigmoid(2y). Some drivers' tanh gives NaN for a large y.
        let twice_root = comptime!(2.0 * f32::sqrt(std::f32::consts::FRAC_2_PI));
        activated = x * sigmoid(twice_root * (x + 0.044715f32 * x * x * x));
    }
    activated
}

#[cube]
fn sigmoid(x: f32) -> f32 {
    // A shader need not handle infinity, so the power stays finite.
    1.0f32 / (1.0f32 + (-x).min(80.0f32).exp())
}
