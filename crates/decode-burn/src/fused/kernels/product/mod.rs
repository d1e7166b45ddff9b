//! A matrix times a few rows, with the norm before it and the bias, activation and residual after it.
//!
//! A cube takes a few groups of the matrix's rows, and up to 16 rows of inputs. Each group has units of its own, which
//! share out the inputs, eight at a time. So a weight is loaded and unpacked by one unit, once, and serves every row
//! while it is in a register.

mod finish;
pub(super) mod fold;
mod kernel;
mod share;

use burn_cubecl::cubecl::prelude::{Client, CubeCount, CubeDim};
use burn_cubecl::cubecl::server::Handle;

pub(crate) use self::finish::{After, Merge};
pub(super) use self::finish::{Finish, finished};
use self::kernel::multiply;
use self::share::SizesLaunch;
use super::experts::Jobs;
use super::weights::{Encodings, OCTET, Piece};
use super::{UNITS, buffer};

/// The rows that a cube can take. Each has a kernel of its own, as its sums live in registers. With 16 rows they take
/// 128, which is half of what a unit can have.
pub(crate) const TILE_ROWS: [usize; 4] = [1, 4, 8, 16];
/// More groups read the rows less often, but each then reads a shorter run of neighbouring weights.
const MOST_GROUPS: usize = 8;
/// Cubes get more groups only while about this many remain, which is two for each multiprocessor of a large GPU.
const ENOUGH_CUBES: usize = 256;
/// A software driver runs a cube's units in turn, so more of them only add sums to fold.
const CPU_FORM: Form = Form { units: 32, groups: MOST_GROUPS };

/// The rows of the tile that serves a call of `rows` rows.
pub(crate) fn tile_rows(rows: usize) -> usize {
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

/// The units and the groups of a cube.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Form {
    pub(crate) units: usize,
    pub(crate) groups: usize,
}

impl Form {
    /// The form for a product in which one row meets `groups` groups of weights.
    pub(crate) fn new(is_software: bool, groups: usize, inputs: usize) -> Self {
        if is_software {
            return CPU_FORM;
        }
        // With few inputs, fewer groups would leave units idle.
        let groups = (groups / ENOUGH_CUBES).max(UNITS * OCTET / inputs);
        Self { units: UNITS, groups: groups.clamp(1, MOST_GROUPS).next_power_of_two() }
    }
}

/// Some neighbouring numbers of each row of a buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Columns<'a> {
    pub(crate) buffer: &'a Handle,
    /// In a source it is a multiple of 4, and so is `stride`.
    pub(crate) first: usize,
    /// The numbers from one row to the next.
    pub(crate) stride: usize,
}

impl<'a> Columns<'a> {
    /// Rows of `width` numbers, whole.
    pub(crate) fn all(buffer: &'a Handle, width: usize) -> Self {
        Self { buffer, first: 0, stride: width }
    }
}

/// Which rows meet which weights.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rows<'a> {
    /// So many rows meet every run.
    All(usize),
    /// Each run is an expert, and meets the picks of its jobs. The target has a row for each pick, and the source has
    /// one for each `picks_per_row`.
    Picked { jobs: Jobs<'a>, picks_per_row: usize },
}

/// One launch: the outputs that one buffer of weights gives.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a> {
    pub(crate) piece: &'a Piece,
    pub(crate) before: Before,
    /// One factor for each input, unless nothing is done before. A shared expert has its own, after the others'.
    pub(crate) scales: Option<&'a Handle>,
    pub(crate) epsilon: f32,
    /// One number for each row of all the joined matrices.
    pub(crate) bias: Option<&'a Handle>,
    pub(crate) after: After,
    pub(crate) form: Form,
}

/// What is compiled into a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tile {
    rows: usize,
    units: usize,
    encodings: Encodings,
    before: Before,
    is_routed: bool,
}

impl Product<'_> {
    pub(crate) fn launch(&self, client: &Client, rows: Rows<'_>, source: Columns<'_>, target: Columns<'_>) {
        let (runs, groups) = (&self.piece.runs, self.form.groups);
        assert!(source.first.is_multiple_of(4) && source.stride.is_multiple_of(4));
        assert!(runs.iter().all(|run| source.first + run.inputs <= source.stride));
        assert!(runs.iter().all(|run| target.first + run.first_output + run.outputs <= target.stride));
        let cubes = runs.iter().map(|run| run.groups.div_ceil(groups));
        let plan = match rows {
            Rows::All(rows) => {
                let tile_rows = tile_rows(rows);
                Plan { rows, tile_rows, cubes: [rows.div_ceil(tile_rows), cubes.sum()], ..Plan::NOTHING }
            }
            Rows::Picked { jobs: Jobs { buffer, routes, nodes }, picks_per_row } => Plan {
                rows: routes.picks(nodes),
                tile_rows: tile_rows(nodes),
                cubes: [routes.most_jobs(nodes), cubes.max().unwrap_or(0)],
                jobs: Some(buffer),
                picks_per_row,
                experts: routes.experts,
            },
        };
        self.launch_plan(client, &plan, source, target);
    }

    /// Compiles its kernel for each size of call, by launching them with nothing to do.
    pub(crate) fn compile(&self, client: &Client, is_routed: bool) {
        let [zeros, target] = [client.create_from_slice(&[0; 16]), client.empty(16)];
        for tile_rows in TILE_ROWS {
            let plan = Plan { tile_rows, jobs: is_routed.then_some(&zeros), ..Plan::NOTHING };
            self.launch_plan(client, &plan, Columns::all(&zeros, 0), Columns::all(&target, 0));
        }
    }

    fn launch_plan(&self, client: &Client, plan: &Plan<'_>, source: Columns<'_>, target: Columns<'_>) {
        let Self { piece, before, form: Form { units, groups }, .. } = *self;
        let is_routed = plan.jobs.is_some();
        assert_eq!(self.scales.is_none(), before == Before::Nothing);
        let optional = |handle: Option<&Handle>| buffer(handle.unwrap_or(&piece.buffer), 0);
        // SAFETY: `buffer` checks the rows of the source and the target, and `launch` their widths. The table of runs,
        // the scales and the bias were made from the same matrices, and the jobs name only picks that exist. The kernel
        // clamps the rows and groups that it reads, and skips those past the end when it writes.
        unsafe {
            multiply::launch_unchecked(
                client,
                // Cubes that read the same weights run together, so that all but one find them in the cache.
                CubeCount::Static(plan.cubes[0] as u32, plan.cubes[1] as u32, 1),
                CubeDim::new_1d(units as u32),
                piece.argument(),
                optional(plan.jobs),
                buffer(source.buffer, plan.rows / plan.picks_per_row * source.stride),
                optional(self.scales),
                optional(self.bias),
                buffer(target.buffer, plan.rows * target.stride),
                SizesLaunch::new(
                    plan.rows,
                    groups,
                    piece.runs.len(),
                    piece.first_matrix,
                    plan.experts,
                    plan.picks_per_row,
                    source.first / 4,
                    source.stride / 4,
                    target.first,
                    target.stride,
                ),
                self.after.argument(self.epsilon, self.bias.is_some()),
                Tile { rows: plan.tile_rows, units, encodings: piece.encodings, before, is_routed },
            );
        }
    }
}

/// How a launch shares out its rows.
struct Plan<'a> {
    /// Those of the target.
    rows: usize,
    tile_rows: usize,
    cubes: [usize; 2],
    jobs: Option<&'a Handle>,
    picks_per_row: usize,
    experts: usize,
}

impl Plan<'_> {
    const NOTHING: Self = Self { rows: 0, tile_rows: 1, cubes: [1, 1], jobs: None, picks_per_row: 1, experts: 1 };
}
