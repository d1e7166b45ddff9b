//! Which weights and which rows a cube takes.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use super::Tile;
use crate::fused::kernels::experts::{JOB_COUNT, JOB_EXPERT, JOB_LEN, JOB_PICKS, job_start};
use crate::fused::kernels::numbers::Words;
use crate::fused::kernels::weights::{RunEntry, run_at};

#[derive(CubeLaunch, CubeType)]
pub(super) struct Sizes {
    rows: usize,
    /// Those of a cube.
    pub(super) groups: usize,
    runs: usize,
    /// The expert of the first run.
    first_expert: usize,
    /// The routed experts. The one after them is shared.
    experts: usize,
    picks_per_row: usize,
    /// In quads, as is its stride.
    source_first: usize,
    source_stride: usize,
    pub(super) target_first: usize,
    pub(super) target_stride: usize,
}

#[derive(CubeType)]
pub(super) struct Share {
    pub(super) run: RunEntry,
    pub(super) first_group: usize,
    /// With none, the cube has nothing to do.
    pub(super) rows: usize,
    /// Its first row, or where its job lists its picks.
    first_row: usize,
    /// The quad at which the scales of its norm start.
    pub(super) first_scale: usize,
}

#[cube]
pub(super) fn find_share(weights: &[Words], jobs: &[u32], sizes: &Sizes, #[comptime] tile: Tile) -> Share {
    if tile.is_routed { share_of_job(weights, jobs, sizes, tile) } else { share_of_all(weights, sizes, tile) }
}

/// The runs take the cubes one after another.
#[cube]
fn share_of_all(weights: &[Words], sizes: &Sizes, #[comptime] tile: Tile) -> Share {
    let mut first_group = CUBE_POS_Y as usize * sizes.groups;
    let mut index = 0usize;
    while index + 1 < sizes.runs {
        let groups = run_at(weights, index).groups.div_ceil(sizes.groups) * sizes.groups;
        if first_group < groups {
            break;
        }
        first_group -= groups;
        index += 1;
    }
    let first_row = CUBE_POS_X as usize * tile.rows;
    let rows = (sizes.rows - first_row).min(tile.rows);
    Share { run: run_at(weights, index), first_group, rows, first_row, first_scale: 0usize }
}

/// There are cubes for the most jobs that a call can have, and for the widest expert.
#[cube]
fn share_of_job(weights: &[Words], jobs: &[u32], sizes: &Sizes, #[comptime] tile: Tile) -> Share {
    let start = job_start(CUBE_POS_X as usize, tile.rows);
    let mut index = 0usize;
    let mut rows = 0usize;
    if CUBE_POS_X < jobs[JOB_COUNT] {
        let expert = jobs[start + JOB_EXPERT] as usize;
        if expert >= sizes.first_expert && expert < sizes.first_expert + sizes.runs {
            index = expert - sizes.first_expert;
            rows = jobs[start + JOB_LEN] as usize;
        }
    }
    let run = run_at(weights, index);
    let first_group = CUBE_POS_Y as usize * sizes.groups;
    if first_group >= run.groups {
        rows = 0usize;
    }
    let first_scale = (sizes.first_expert + index) / sizes.experts * 2 * run.octets;
    Share { run, first_group, rows, first_row: start + JOB_PICKS, first_scale }
}

/// The row of the target that is row `row` of this cube.
#[cube]
pub(super) fn target_row(jobs: &[u32], share: &Share, row: usize, #[comptime] tile: Tile) -> usize {
    let mut place = share.first_row + row;
    if tile.is_routed {
        place = jobs[place] as usize;
    }
    place
}

/// The first quad of each of this cube's rows in the source. Rows past the last repeat it.
#[cube]
pub(super) fn source_starts(jobs: &[u32], share: &Share, sizes: &Sizes, #[comptime] tile: Tile) -> Array<usize> {
    let mut starts = Array::<usize>::new(tile.rows);
    #[unroll]
    for index in 0..tile.rows {
        let mut row = target_row(jobs, share, (share.rows - 1).min(index), tile);
        if tile.is_routed {
            row /= sizes.picks_per_row;
        }
        starts[index] = sizes.source_first + row * sizes.source_stride;
    }
    starts
}
