//! Adds the outputs of a node's experts to its state, with their weights and the norms that follow them.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{PICK_WEIGHT, PICK_WORDS, Routes};
use crate::fused::kernels::call::{self, DeviceCall};
use crate::fused::kernels::numbers::Quad;
use crate::fused::kernels::product::fold::cube_total;
use crate::fused::kernels::{UNITS, buffer};

// The places of the three norms.
const ROUTED: usize = 0;
const SHARED: usize = 1;
const BLOCK: usize = 2;

/// `state = (state + scale * norm(norm(routed) + norm(shared) * gate)) * state_scale`, with RMS norms.
#[derive(Debug)]
pub(crate) struct Combine {
    pub(crate) routes: Routes,
    pub(crate) hidden: usize,
    /// For each norm that there is: that of the routed experts' sum, of the shared expert, and of the block.
    pub(crate) epsilons: [Option<f32>; 3],
    /// Their factors, one after another.
    pub(crate) factors: Option<Handle>,
    pub(crate) scale: f32,
    pub(crate) state_scale: f32,
}

/// What is compiled into a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Parts {
    routes: Routes,
    has_norm: [bool; 3],
}

#[derive(CubeLaunch, CubeType)]
struct Combining {
    quads: usize,
    routed_epsilon: f32,
    shared_epsilon: f32,
    block_epsilon: f32,
    scale: f32,
    state_scale: f32,
}

impl Combine {
    /// `outputs` has a row for each pick.
    pub(crate) fn launch(&self, client: &Client, call: &DeviceCall, [picks, outputs]: [&Handle; 2], states: &Handle) {
        let Self { routes, hidden, epsilons, scale, state_scale, .. } = *self;
        let [routed, shared, block] = epsilons.map(|epsilon| epsilon.unwrap_or(0.0));
        let nodes = call.nodes();
        assert!(hidden.is_multiple_of(4) && (routes.has_shared || epsilons[SHARED].is_none()));
        // SAFETY: the kernel stays within the sizes that are checked here.
        unsafe {
            combine::launch_unchecked(
                client,
                CubeCount::Static(nodes as u32, 1, 1),
                CubeDim::new_1d(UNITS as u32),
                buffer(call.words(), 0),
                buffer(picks, routes.pick_words(nodes)),
                buffer(outputs, routes.picks(nodes) * hidden),
                buffer(self.factors.as_ref().unwrap_or(outputs), epsilons.iter().flatten().count() * hidden),
                buffer(states, nodes * hidden),
                CombiningLaunch::new(hidden / 4, routed, shared, block, scale, state_scale),
                Parts { routes, has_norm: epsilons.map(|epsilon| epsilon.is_some()) },
            );
        }
    }
}

/// A cube takes a node. Without norms it makes one pass over the outputs, and with all of them three.
#[cube(launch_unchecked)]
fn combine(
    call: &[u32],
    picks: &[u32],
    outputs: &[Quad],
    factors: &[Quad],
    states: &mut [Quad],
    combining: &Combining,
    #[comptime] parts: Parts,
) {
    if CUBE_POS_X >= call[call::NODES] {
        terminate!();
    }
    let quads = combining.quads;
    let width = Quad::new(f32::cast_from(4 * quads));
    // The root mean square for each norm, in its place.
    let mut roots = Quad::new(1.0f32);
    if comptime!(parts.has_norm[ROUTED] || parts.has_norm[SHARED]) {
        let mut squares = Quad::new(0.0f32);
        for quad in range_stepped(UNIT_POS as usize, quads, UNITS) {
            let routed = routed_sum(picks, outputs, quad, quads, parts.routes);
            // Without a shared expert this is a routed one, and its root is not used.
            let shared = outputs[pick_at(comptime!(parts.routes.picks(1) - 1), parts.routes) * quads + quad];
            squares.insert(ROUTED, squares.extract(ROUTED) + routed.dot(routed));
            squares.insert(SHARED, squares.extract(SHARED) + shared.dot(shared));
        }
        let means = cube_total(squares, UNITS) / width;
        roots.insert(ROUTED, (means.extract(ROUTED) + combining.routed_epsilon).sqrt());
        roots.insert(SHARED, (means.extract(SHARED) + combining.shared_epsilon).sqrt());
    }
    if comptime!(parts.has_norm[BLOCK]) {
        let mut squares = Quad::new(0.0f32);
        for quad in range_stepped(UNIT_POS as usize, quads, UNITS) {
            let sum = whole_sum(picks, outputs, factors, roots, quad, quads, parts);
            squares += sum * sum;
        }
        roots.insert(BLOCK, ((cube_total(squares, UNITS) / width).vector_sum() + combining.block_epsilon).sqrt());
    }
    for quad in range_stepped(UNIT_POS as usize, quads, UNITS) {
        let sum = whole_sum(picks, outputs, factors, roots, quad, quads, parts);
        let added = normalised(sum, factors, roots, quad, quads, BLOCK, parts) * Quad::new(combining.scale);
        let place = CUBE_POS_X as usize * quads + quad;
        states[place] = (states[place] + added) * Quad::new(combining.state_scale);
    }
}

/// One of the picks of this cube's node.
#[cube]
fn pick_at(rank: usize, #[comptime] routes: Routes) -> usize {
    CUBE_POS_X as usize * comptime!(routes.picks(1)) + rank
}

#[cube]
fn weight_of(picks: &[u32], pick: usize) -> Quad {
    Quad::new(f32::reinterpret(picks[PICK_WORDS * pick + PICK_WEIGHT]))
}

#[cube]
fn routed_sum(picks: &[u32], outputs: &[Quad], quad: usize, quads: usize, #[comptime] routes: Routes) -> Quad {
    let mut sum = Quad::new(0.0f32);
    for rank in 0..routes.active {
        let pick = pick_at(rank, routes);
        sum = fma(outputs[pick * quads + quad], weight_of(picks, pick), sum);
    }
    sum
}

#[cube]
fn whole_sum(
    picks: &[u32],
    outputs: &[Quad],
    factors: &[Quad],
    roots: Quad,
    quad: usize,
    quads: usize,
    #[comptime] parts: Parts,
) -> Quad {
    let routed = routed_sum(picks, outputs, quad, quads, parts.routes);
    let mut sum = normalised(routed, factors, roots, quad, quads, ROUTED, parts);
    if parts.routes.has_shared {
        let pick = pick_at(parts.routes.active, parts.routes);
        let shared = normalised(outputs[pick * quads + quad], factors, roots, quad, quads, SHARED, parts);
        sum = fma(shared, weight_of(picks, pick), sum);
    }
    sum
}

/// A quad after one of the norms, if there is that norm.
#[cube]
fn normalised(
    numbers: Quad,
    factors: &[Quad],
    roots: Quad,
    quad: usize,
    quads: usize,
    #[comptime] norm: usize,
    #[comptime] parts: Parts,
) -> Quad {
    if comptime!(parts.has_norm[norm]) {
        let earlier = comptime!(parts.has_norm[..norm].iter().filter(|&&has| has).count());
        numbers / Quad::new(roots.extract(norm)) * factors[earlier * quads + quad]
    } else {
        numbers
    }
}
