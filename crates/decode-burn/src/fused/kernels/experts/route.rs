//! Picks and weighs each node's experts, and sorts the picks into jobs. One cube does it all, so it is one launch.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;
use decode_cube::order::{beats, key_of};

use super::{JOB_COUNT, JOB_EXPERT, JOB_LEN, JOB_PICKS, Jobs, PICK_EXPERT, PICK_WEIGHT, PICK_WORDS, Routes, job_start};
use crate::fused::kernels::call::{self, DeviceCall};
use crate::fused::kernels::numbers::sigmoid;
use crate::fused::kernels::product::tile_rows;
use crate::fused::kernels::{UNITS, buffer};

/// The experts that are ranked together, over as many nodes as fit.
const KEYS: usize = 2048;
pub(crate) const MOST_EXPERTS: usize = KEYS;
/// The keys that a unit compares before it asks whether its expert can still be picked.
const STRETCH: usize = 16;
/// Added to the sum that sigmoid weights are divided by.
const SUM_EPSILON: f32 = 1e-6;

/// A router, after its logits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    pub(crate) routes: Routes,
    /// Or else a softmax.
    pub(crate) is_sigmoid: bool,
    pub(crate) is_normalised: bool,
    /// Whether a node's logits end with that of the shared expert's gate.
    pub(crate) has_gate: bool,
}

impl Route {
    /// The logits of a node.
    fn width(self) -> usize {
        self.routes.experts + usize::from(self.has_gate)
    }

    /// `constants` has each expert's scale, and then with a sigmoid each one's bias.
    pub(crate) fn launch<'a>(
        self,
        client: &Client,
        call: &DeviceCall,
        [logits, constants]: [&Handle; 2],
        [picks, jobs]: [&'a Handle; 2],
    ) -> Jobs<'a> {
        let (routes, nodes) = (self.routes, call.nodes());
        assert!(routes.experts <= MOST_EXPERTS && (1..=routes.experts).contains(&routes.active));
        // SAFETY: the kernel stays within the sizes that are checked here. Keys have a total order, NaN included, so
        // every pick is given an expert that exists.
        unsafe {
            route_nodes::launch_unchecked(
                client,
                CubeCount::Static(1, 1, 1),
                CubeDim::new_1d(UNITS as u32),
                buffer(call.words(), 0),
                buffer(logits, nodes * self.width()),
                buffer(constants, routes.experts * (1 + usize::from(self.is_sigmoid))),
                buffer(picks, routes.pick_words(nodes)),
                buffer(jobs, routes.job_words(nodes)),
                tile_rows(nodes),
                self,
            );
        }
        Jobs { buffer: jobs, routes, nodes }
    }
}

#[cube(launch_unchecked)]
fn route_nodes(
    call: &[u32],
    logits: &[f32],
    constants: &[f32],
    picks: &mut [u32],
    jobs: &mut [u32],
    tile_rows: usize,
    #[comptime] router: Route,
) {
    let nodes = call[call::NODES] as usize;
    let count = nodes * comptime!(router.routes.picks(1));
    choose(logits, constants, picks, nodes, router);
    if router.routes.has_shared {
        for node in range_stepped(UNIT_POS as usize, nodes, UNITS) {
            let last = (node + 1) * comptime!(router.routes.picks(1)) - 1;
            picks[PICK_WORDS * last + PICK_EXPERT] = comptime!(router.routes.experts as u32).runtime();
        }
    }
    sync_storage();
    for pick in range_stepped(UNIT_POS as usize, count, UNITS) {
        picks[PICK_WORDS * pick + PICK_WEIGHT] = u32::reinterpret(weight(logits, constants, &*picks, pick, router));
    }
    sort(&*picks, jobs, count, tile_rows, router.routes);
}

/// Gives each routed pick its expert. An expert's rank is the number of those that beat it.
#[cube]
fn choose(logits: &[f32], constants: &[f32], picks: &mut [u32], nodes: usize, #[comptime] router: Route) {
    let experts = comptime!(router.routes.experts);
    let active = comptime!(router.routes.active);
    let per_node = comptime!(router.routes.picks(1));
    let padded = comptime!(experts.next_multiple_of(STRETCH));
    let batch = comptime!(KEYS / padded);
    let mut keys = Shared::<[u32]>::new_slice(KEYS);
    for first in range_stepped(0usize, nodes, batch) {
        let items = (nodes - first).min(batch) * padded;
        for item in range_stepped(UNIT_POS as usize, items, UNITS) {
            let (node, expert) = (first + item / padded, item % padded);
            // No number's key is as low as that of the padding.
            keys[item] = 0u32;
            if expert < experts {
                let mut score = logits[node * comptime!(router.width()) + expert];
                if router.is_sigmoid {
                    score = sigmoid(score) + constants[experts + expert];
                }
                keys[item] = key_of(u32::reinterpret(score));
            }
        }
        sync_cube();
        for item in range_stepped(UNIT_POS as usize, items, UNITS) {
            let (node, expert) = (first + item / padded, item % padded);
            let key = keys[item];
            let mut rank = 0usize;
            let mut next = 0usize;
            while next < padded && rank < active {
                #[unroll]
                for index in 0..STRETCH {
                    let other = next + index;
                    rank += usize::cast_from(beats(keys[item - expert + other], other as u32, key, expert as u32));
                }
                next += STRETCH;
            }
            if rank < active {
                picks[PICK_WORDS * (node * per_node + rank) + PICK_EXPERT] = expert as u32;
            }
        }
        sync_cube();
    }
}

#[cube]
fn expert_of(picks: &[u32], pick: usize) -> usize {
    picks[PICK_WORDS * pick + PICK_EXPERT] as usize
}

#[cube]
fn weight(logits: &[f32], constants: &[f32], picks: &[u32], pick: usize, #[comptime] router: Route) -> f32 {
    let experts = comptime!(router.routes.experts);
    let per_node = comptime!(router.routes.picks(1));
    let (best, start) = (pick - pick % per_node, pick / per_node * comptime!(router.width()));
    let expert = expert_of(picks, pick);
    let mut weight = 1.0f32;
    if expert < experts {
        let highest = logits[start + expert_of(picks, best)];
        let mut total = f32::new(comptime!(if router.is_sigmoid { SUM_EPSILON } else { 0.0 }));
        if router.is_normalised {
            for rank in 0..router.routes.active {
                total += raw_weight(logits[start + expert_of(picks, best + rank)], highest, router);
            }
        } else if router.is_sigmoid {
            total = 1.0f32;
        } else {
            for other in 0..experts {
                total += raw_weight(logits[start + other], highest, router);
            }
        }
        weight = raw_weight(logits[start + expert], highest, router) / total * constants[expert];
    } else if router.has_gate {
        weight = sigmoid(logits[start + experts]);
    }
    weight
}

#[cube]
fn raw_weight(logit: f32, highest: f32, #[comptime] router: Route) -> f32 {
    if router.is_sigmoid { sigmoid(logit) } else { (logit - highest).exp() }
}

/// Lists the first `count` picks in jobs, by expert.
#[cube]
fn sort(picks: &[u32], jobs: &mut [u32], count: usize, tile_rows: usize, #[comptime] routes: Routes) {
    let experts = comptime!(routes.experts + usize::from(routes.has_shared));
    let mut jobs_of = Shared::<[u32]>::new_slice(experts);
    for expert in range_stepped(UNIT_POS as usize, experts, UNITS) {
        let mut own = 0usize;
        for pick in 0..count {
            own += usize::cast_from(expert_of(picks, pick) == expert);
        }
        jobs_of[expert] = own.div_ceil(tile_rows) as u32;
    }
    sync_cube();
    for expert in range_stepped(UNIT_POS as usize, experts, UNITS) {
        let is_last = expert + 1 == experts;
        if jobs_of[expert] > 0 || is_last {
            let mut first = 0u32;
            for earlier in 0..expert {
                first += jobs_of[earlier];
            }
            if is_last {
                jobs[JOB_COUNT] = first + jobs_of[expert];
            }
            let mut listed = 0usize;
            for pick in 0..count {
                if expert_of(picks, pick) == expert {
                    let (start, place) =
                        (job_start(first as usize + listed / tile_rows, tile_rows), listed % tile_rows);
                    jobs[start + JOB_EXPERT] = expert as u32;
                    jobs[start + JOB_LEN] = place as u32 + 1;
                    jobs[start + JOB_PICKS + place] = pick as u32;
                    listed += 1;
                }
            }
        }
    }
}
