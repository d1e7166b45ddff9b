//! A matrix times a few rows, with the norm before it and the bias, activation and residual after it.
//!
//! The matrix is stored as in its file, one output after another. A cube takes a few outputs and up to 16 rows. Its
//! units form *groups*: each group has outputs of its own, and the units of a group share out the inputs, eight at a
//! time. So a weight is loaded by one unit, once, and serves every row while it is in a register.

mod finish;
mod fold;
mod kernel;

use burn_cubecl::cubecl::prelude::{Client, CubeCount, CubeDim};
use burn_cubecl::cubecl::server::Handle;

use self::finish::FinishLaunch;
use self::kernel::{SizesLaunch, multiply};
use super::numbers::Format;
use super::{UNITS, buffer};

/// A matrix's inputs come in multiples of this.
pub(crate) const OCTET: usize = 8;
/// The rows that a cube can take. Each has a kernel of its own, as its sums live in registers.
pub(crate) const TILE_ROWS: [usize; 4] = [1, 4, 8, 16];
/// The outputs of a group. With 16 rows their sums take 128 registers, which is half of what a unit can have.
const GROUP_OUTPUTS: usize = 8;
/// More groups read the rows less often, but each then reads a shorter run of neighbouring weights.
const MOST_GROUPS: usize = 8;
/// Cubes get more groups only while about this many remain, which is two for each multiprocessor of a large GPU.
const ENOUGH_CUBES: usize = 256;
/// A software driver runs a cube's units in turn, so more of them only add sums to fold.
const CPU_UNITS: usize = 32;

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
pub(super) struct Tile {
    rows: usize,
    units: usize,
    format: Format,
    before: Before,
}

impl Product<'_> {
    /// The units and the groups of a cube.
    fn cube_shape(&self) -> (usize, usize) {
        if self.on_cpu {
            return (CPU_UNITS, MOST_GROUPS);
        }
        let groups = self.outputs / (GROUP_OUTPUTS * ENOUGH_CUBES);
        (UNITS, groups.clamp(1, MOST_GROUPS).next_power_of_two())
    }

    /// Multiplies `rows` rows of `source`, and writes rows of `width` numbers to `target`.
    pub(crate) fn launch(&self, client: &Client, rows: usize, source: &Handle, target: &Handle, width: usize) {
        let (units, groups) = self.cube_shape();
        let tile = Tile { rows: tile_rows(rows), units, format: self.format, before: self.before };
        let Self { first_output, outputs, inputs, after, .. } = *self;
        let end = first_output + outputs;
        assert!(inputs.is_multiple_of(OCTET) && (if after.is_gated { end / 2 } else { end }) <= width);
        assert_eq!(self.scales.is_none(), self.before == Before::Nothing);
        let optional = |handle: Option<&Handle>, words| match handle {
            Some(handle) => buffer(handle, words),
            None => buffer(self.weights, 0),
        };
        let cubes = outputs.div_ceil(GROUP_OUTPUTS * groups).max(1);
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
