//! Attention along each node's path.
//!
//! A cube takes one head of one node. Its units form *teams*, with a unit for each quad of the head, and each team
//! keeps a running softmax over positions of its own. A long path is split over several cubes, and a second kernel
//! joins their results.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::numbers::{Format, Quad, unpack};
use super::{UNITS, buffer};
use crate::fused::call::{self, DeviceCall};
use crate::fused::store::Store;

/// A cube needs at least one team.
pub(crate) const LARGEST_HEAD: usize = 4 * UNITS;
/// The positions whose keys and values a team loads before it waits for any.
const IN_FLIGHT: usize = 8;
/// A path is split only into parts of about this many positions or more, as joining them takes a launch.
const SHORTEST_SPLIT: usize = 256;
/// Splitting stops at this many cubes, which fill a large device.
const ENOUGH_CUBES: usize = 1024;
/// A score below any that matters. A shader need not handle infinity.
const NO_SCORE: f32 = -1e30;

/// Into how many parts to split the paths of `cubes` heads, of which the longest has `longest` nodes.
pub(crate) fn splits(cubes: usize, longest: usize) -> usize {
    // Powers of two keep the recordings of a growing context few.
    longest.div_ceil(SHORTEST_SPLIT).next_power_of_two().min(ENOUGH_CUBES / cubes).max(1)
}

/// The bytes that the results of any [`splits`] take before they are joined.
pub(crate) fn parts_bytes(head_dim: usize) -> usize {
    ENOUGH_CUBES * part_len(head_dim) * 4
}

/// A part is a weighted sum of values, then the highest score, then the sum of the weights.
#[cube]
fn part_len(head_dim: usize) -> usize {
    head_dim + 2
}

/// One layer's attention for the nodes of a call.
pub(crate) struct Attention<'a> {
    pub(crate) heads: usize,
    /// As [`prepare`](super::heads::prepare) leaves them.
    pub(crate) queries: &'a Handle,
    pub(crate) splits: usize,
    /// Room for [`parts_bytes`].
    pub(crate) parts: &'a Handle,
    /// It gets `[nodes, heads, head_dim]`.
    pub(crate) target: &'a Handle,
}

impl Attention<'_> {
    pub(crate) fn launch(&self, client: &Client, call: &DeviceCall, store: &Store) {
        let Self { heads, splits, .. } = *self;
        let (nodes, head_dim, quads) = (call.nodes(), store.head_dim(), store.head_quads());
        assert!(heads.is_multiple_of(store.kv_heads()) && head_dim <= LARGEST_HEAD && call.fits(store));
        let results = match splits {
            1 => buffer(self.target, nodes * heads * head_dim),
            _ => buffer(self.parts, nodes * heads * splits * part_len(head_dim)),
        };
        // SAFETY: the store has every slot on the call's paths, and the other buffers have a place for each cube.
        unsafe {
            attend::launch_unchecked(
                client,
                CubeCount::Static(heads as u32, nodes as u32, splits as u32),
                CubeDim::new_1d(UNITS as u32),
                store.format().size(),
                buffer(call.words(), 0),
                buffer(self.queries, nodes * heads * quads * 4),
                buffer(store.entries(), store.bytes() / 4),
                results,
                store.kv_heads(),
                head_dim,
                quads,
                store.format(),
            );
        }
        if splits > 1 {
            join(client, self.parts, self.target, nodes * heads, splits, head_dim);
        }
    }
}

#[cube(launch_unchecked)]
fn attend<N: Size>(
    call: &[u32],
    queries: &[Quad],
    entries: &[Vector<u32, N>],
    results: &mut [f32],
    kv_heads: usize,
    head_dim: usize,
    #[comptime] quads: usize,
    #[comptime] format: Format,
) {
    let teams = comptime!(Ord::min(UNITS / quads, UNITS / IN_FLIGHT));
    let round = comptime!(teams * IN_FLIGHT);
    // An odd stride spreads the units that add up the dots over the banks of shared memory.
    let stride = comptime!(quads | 1);
    let mut dots = Shared::<[f32]>::new_slice(comptime!(round * stride));
    let mut scores = Shared::<[f32]>::new_slice(round);

    let (head, heads) = (CUBE_POS_X as usize, CUBE_COUNT_X as usize);
    let node = CUBE_POS_Y as usize;
    if node >= call[call::NODES] as usize {
        terminate!();
    }
    let unit = UNIT_POS as usize;
    // Units beyond the last team repeat its work, so that all reach the barriers alike.
    let (team, quad) = ((unit / quads).min(teams - 1), unit % quads);
    let path = call::path(call, node);
    let share = path.len.div_ceil(CUBE_COUNT_Z as usize * round) * round;
    let start = CUBE_POS_Z as usize * share;
    let end = (start + share).min(path.len);

    let query = queries[(node * heads + head) * quads + quad];
    let key_place = head / (heads / kv_heads) * quads + quad;
    let mut softmax = Softmax { values: Quad::new(0.0f32), highest: f32::new(NO_SCORE), weights: 0.0f32 };
    let mut values = Array::<Quad>::new(IN_FLIGHT);
    let mut keys = Array::<Quad>::new(IN_FLIGHT);
    for first in range_stepped(start, end, round) {
        #[unroll]
        for index in 0..IN_FLIGHT {
            // Positions past the end repeat the last, as another slot could hold NaN.
            let slot = call::slot_at(call, &path, (first + index * teams + team).min(end - 1));
            let place = slot * 2 * kv_heads * quads + key_place;
            keys[index] = unpack(entries[place], format);
            values[index] = unpack(entries[place + kv_heads * quads], format);
        }
        if unit < teams * quads {
            #[unroll]
            for index in 0..IN_FLIGHT {
                dots[(index * teams + team) * stride + quad] = query.dot(keys[index]);
            }
        }
        sync_cube();
        if unit < round {
            let mut score = 0.0f32;
            for part in 0..quads {
                score += dots[unit * stride + part];
            }
            scores[unit] = score;
        }
        sync_cube();
        #[unroll]
        for index in 0..IN_FLIGHT {
            if first + index * teams + team < end {
                softmax.add(values[index], scores[index * teams + team], 1.0f32);
            }
        }
    }

    let total = join_teams(&softmax, teams, quads);
    if unit < quads {
        write_result(&total, results, (node * heads + head) * CUBE_COUNT_Z as usize + CUBE_POS_Z as usize, head_dim);
    }
}

/// A sum of values, weighted by the powers of their scores less the highest score.
#[derive(CubeType, CubeTypeMut)]
struct Softmax {
    values: Quad,
    highest: f32,
    weights: f32,
}

#[cube]
impl Softmax {
    /// Takes in another such sum. One value is a sum whose weights are 1.
    fn add(&mut self, values: Quad, highest: f32, weights: f32) {
        let overall = self.highest.max(highest);
        let (old, new) = ((self.highest - overall).exp(), (highest - overall).exp());
        self.values = self.values * Quad::new(old) + values * Quad::new(new);
        self.weights = self.weights * old + weights * new;
        self.highest = overall;
    }
}

/// The sum of all teams' sums, in the units of the first team.
#[cube]
fn join_teams(own: &Softmax, #[comptime] teams: usize, #[comptime] quads: usize) -> Softmax {
    let mut values = Shared::<[Quad]>::new_slice(UNITS);
    let mut highest = Shared::<[f32]>::new_slice(UNITS);
    let mut weights = Shared::<[f32]>::new_slice(UNITS);
    let unit = UNIT_POS as usize;
    values[unit] = own.values;
    highest[unit] = own.highest;
    weights[unit] = own.weights;
    sync_cube();
    let mut total = Softmax { values: Quad::new(0.0f32), highest: f32::new(NO_SCORE), weights: 0.0f32 };
    if unit < quads {
        for team in 0..teams {
            let other = team * quads + unit;
            total.add(values[other], highest[other], weights[other]);
        }
    }
    total
}

/// Writes a unit's quad of a head, or of a part if the path is split.
#[cube]
fn write_result(total: &Softmax, results: &mut [f32], index: usize, head_dim: usize) {
    let quad = UNIT_POS as usize;
    let mut start = index * head_dim;
    let mut numbers = total.values;
    if CUBE_COUNT_Z == 1 {
        numbers /= Quad::new(total.weights);
    } else {
        start = index * part_len(head_dim);
        if quad == 0 {
            results[start + head_dim] = total.highest;
            results[start + head_dim + 1] = total.weights;
        }
    }
    #[unroll]
    for lane in 0..4usize {
        if 4 * quad + lane < head_dim {
            results[start + 4 * quad + lane] = numbers.extract(lane);
        }
    }
}

/// Joins the `splits` parts of each of `heads` heads, counted over all nodes.
pub(crate) fn join(client: &Client, parts: &Handle, target: &Handle, heads: usize, splits: usize, head_dim: usize) {
    // SAFETY: the kernel stays within the sizes that are checked here.
    unsafe {
        join_parts::launch_unchecked(
            client,
            CubeCount::Static((heads * head_dim).div_ceil(UNITS).max(1) as u32, 1, 1),
            CubeDim::new_1d(UNITS as u32),
            buffer(parts, heads * splits * part_len(head_dim)),
            buffer(target, heads * head_dim),
            heads,
            splits,
            head_dim,
        );
    }
}

#[cube(launch_unchecked)]
fn join_parts(parts: &[f32], target: &mut [f32], heads: usize, splits: usize, head_dim: usize) {
    if ABSOLUTE_POS >= heads * head_dim {
        terminate!();
    }
    let (head, dim) = (ABSOLUTE_POS / head_dim, ABSOLUTE_POS % head_dim);
    let mut total = Softmax { values: Quad::new(0.0f32), highest: f32::new(NO_SCORE), weights: 0.0f32 };
    for split in 0..splits {
        let start = (head * splits + split) * part_len(head_dim);
        total.add(Quad::new(parts[start + dim]), parts[start + head_dim], parts[start + head_dim + 1]);
    }
    target[ABSOLUTE_POS] = total.values.extract(0usize) / total.weights;
}
