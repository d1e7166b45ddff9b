//! The kernel of attention.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use super::heads::{Gate, Source, gate_factor, read_quad};
use super::softmax::{Softmax, empty, join_teams, part_len};
use crate::fused::kernels::numbers::{Format, Quad, pack, unpack};
use crate::fused::kernels::{UNITS, call};

/// The positions whose keys and values a team loads before it waits for any.
const IN_FLIGHT: usize = 8;

#[derive(CubeLaunch, CubeType)]
pub(super) struct Shape {
    kv_heads: usize,
    head_dim: usize,
    /// The first of a node's fields for its path.
    first_field: usize,
    window: usize,
    first_position: usize,
    /// The most nodes that a cube caches, from its own back.
    cached: usize,
    /// 0 or 1.
    attends: u32,
}

#[derive(CubeLaunch, CubeType)]
pub(super) struct Scoring {
    scale: f32,
    growth: f32,
    period: usize,
    /// 0 or 1.
    has_sinks: u32,
    sinks: usize,
}

#[cube(launch_unchecked)]
pub(super) fn attend<N: Size>(
    call: &[u32],
    queries: &Source,
    new_keys: &Source,
    new_values: &Source,
    parameters: &[f32],
    entries: &mut [Vector<u32, N>],
    results: &mut [f32],
    shape: &Shape,
    scoring: &Scoring,
    gate: &Gate,
    #[comptime] quads: usize,
    #[comptime] format: Format,
) {
    let teams = comptime!(Ord::min(UNITS / quads, UNITS / IN_FLIGHT));
    let round = comptime!(teams * IN_FLIGHT);
    // An odd stride spreads the units that add up the dots over the banks of shared memory.
    let stride = comptime!(quads | 1);
    let mut dots = Shared::<[f32]>::new_slice(comptime!(round * stride));
    let mut scores = Shared::<[f32]>::new_slice(round);
    let mut shared_query = Shared::<[Quad]>::new_slice(quads);

    let (head, node) = (CUBE_POS_X as usize, CUBE_POS_Y as usize);
    if node >= call[call::NODES] as usize {
        terminate!();
    }
    let unit = UNIT_POS as usize;
    // Units beyond the last team repeat its work, so that all reach the barriers alike.
    let (team, quad) = ((unit / quads).min(teams - 1), unit % quads);
    let path = call::path(call, node, shape.first_field);
    let earliest = (path.len - shape.window.min(path.len)).max(shape.first_position);
    let share = (path.len - earliest).div_ceil(CUBE_COUNT_Z as usize * round) * round;
    let start = earliest + CUBE_POS_Z as usize * share;
    let end = (start + share).min(path.len);
    let kv_head = head / (CUBE_COUNT_X as usize / shape.kv_heads);
    let (key_offset, values_offset) = (kv_head * quads + quad, shape.kv_heads * quads);

    let mut ancestor = node;
    for back in 0..call::field(call, node, call::DEPTH).min(shape.cached) {
        let position = path.len - 1 - back;
        if back % teams == unit / quads && position >= start && position < end {
            let index = call::field(call, ancestor, shape.first_field) * 2 * values_offset + key_offset;
            let key = read_quad(new_keys, call, parameters, ancestor, kv_head, quad, shape.head_dim);
            let value = read_quad(new_values, call, parameters, ancestor, kv_head, quad, shape.head_dim);
            entries[index] = pack::<N>(key, format);
            entries[index + values_offset] = pack::<N>(value, format);
        }
        ancestor = call::field(call, ancestor, call::PARENT);
    }
    if shape.attends == 0 {
        terminate!();
    }
    if unit < quads {
        let growth = 1.0f32 + scoring.growth * f32::cast_from(1 + (path.len - 1) / scoring.period).ln();
        let query = read_quad(queries, call, parameters, node, head, quad, shape.head_dim);
        shared_query[quad] = query * Quad::new(scoring.scale * growth);
    }
    sync_storage();

    let query = shared_query[quad];
    let mut softmax = empty();
    if scoring.has_sinks == 1 && team == 0 && CUBE_POS_Z == 0 {
        softmax.add(Quad::new(0.0f32), parameters[scoring.sinks + head], 1.0f32);
    }
    let mut values = Array::<Quad>::new(IN_FLIGHT);
    let mut keys = Array::<Quad>::new(IN_FLIGHT);
    for first in range_stepped(start, end, round) {
        #[unroll]
        for index in 0..IN_FLIGHT {
            // Positions past the end repeat the last, as another place could hold NaN.
            let place = call::place_at(call, &path, (first + index * teams + team).min(end - 1));
            let key = place * 2 * values_offset + key_offset;
            keys[index] = unpack(entries[key], format);
            values[index] = unpack(entries[key + values_offset], format);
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
        write_result(&total, results, queries, gate, shape.head_dim);
    }
}

/// Writes a unit's quad of this cube's head, or of its part if the path is split.
#[cube]
fn write_result(total: &Softmax, results: &mut [f32], queries: &Source, gate: &Gate, head_dim: usize) {
    let (quad, head, node) = (UNIT_POS as usize, CUBE_POS_X as usize, CUBE_POS_Y as usize);
    let index = (node * CUBE_COUNT_X as usize + head) * CUBE_COUNT_Z as usize + CUBE_POS_Z as usize;
    let part = index * part_len(head_dim);
    if CUBE_COUNT_Z > 1 && quad == 0 {
        results[part + head_dim] = total.highest;
        results[part + head_dim + 1] = total.weights;
    }
    #[unroll]
    for lane in 0..4usize {
        let (dim, number) = (4 * quad + lane, total.values.extract(lane));
        if dim < head_dim {
            if CUBE_COUNT_Z > 1 {
                results[part + dim] = number;
            } else {
                let factor = gate_factor(queries, gate, node, head * head_dim + dim);
                results[index * head_dim + dim] = number / total.weights * factor;
            }
        }
    }
}
