//! The recurrences of DeltaNet and Mamba2, over the trees of a call.
//!
//! The columns of a state never meet. So a unit keeps one column of one head in its registers, and takes it through one
//! tree, depth first. It goes to memory only where the tree forks, and where a state is to be kept.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::buffer;
use super::call::{self, DeviceCall, KINDS, NOWHERE, Pool, STORED, WORKING};
use super::convolve::Records;
use super::numbers::Quad;

/// With longer keys a column would be far beyond a unit's registers.
pub(crate) const LONGEST_KEY: usize = 256;
/// Small cubes spread a single sequence over the device.
const UNITS: usize = 32;
/// Added under the square root when a key or a query is scaled to a length of 1.
const UNIT_EPSILON: f32 = 1e-6;

// What the parameters have for each head.
const DECAY_RATE: usize = 0;
const SKIP: usize = 1;
const KEY_HEAD: usize = 2;
const PARAMETERS: usize = 3;

/// One head's share of the parameters.
pub(crate) fn parameters(decay_rate: f32, skip: f32, key_head: usize) -> [f32; PARAMETERS] {
    [decay_rate, skip, key_head as f32]
}

/// How a node changes a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rule {
    /// DeltaNet's: the state's answer to the key moves towards the value.
    Delta,
    /// Mamba2's: the key times the value is added.
    Sum,
}

/// The sizes of a recurrence, and where each part of a [record](Records) starts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) rule: Rule,
    pub(crate) heads: usize,
    /// A multiple of 4, as are `queries` and `keys`.
    pub(crate) key_dim: usize,
    pub(crate) value_dim: usize,
    pub(crate) queries: usize,
    pub(crate) keys: usize,
    pub(crate) values: usize,
}

impl Shape {
    /// The numbers of a state.
    pub(crate) fn state(&self) -> usize {
        self.heads * self.key_dim * self.value_dim
    }
}

/// One block's recurrence for the nodes of a call.
pub(crate) struct Recurrence<'a> {
    pub(crate) shape: Shape,
    /// Each head's [`parameters`], with key heads that a record has.
    pub(crate) parameters: &'a Handle,
    pub(crate) records: Records<'a>,
    /// Where the steps start in a record.
    pub(crate) steps: usize,
    /// A state for each place of [`Pool::States`].
    pub(crate) states: &'a Handle,
    /// Room for the call's scratch states.
    pub(crate) scratch: &'a Handle,
}

impl Recurrence<'_> {
    /// Writes `[nodes, heads, value_dim]` to `target`.
    pub(crate) fn launch(&self, client: &Client, call: &DeviceCall, target: &Handle) {
        let Shape { rule, heads, key_dim, value_dim, queries, keys, values } = self.shape;
        let (columns, extent, width) = (heads * value_dim, call.extent(), self.records.width);
        assert!([key_dim, queries, keys, width].iter().all(|size| size.is_multiple_of(4)));
        // SAFETY: the buffers have every row, log and state that the call's steps name.
        unsafe {
            recur::launch_unchecked(
                client,
                // Each tree has at least one node of the call.
                CubeCount::Static(columns.div_ceil(UNITS) as u32, call.nodes() as u32, 1),
                CubeDim::new_1d(UNITS as u32),
                buffer(call.words(), 0),
                buffer(self.parameters, heads * PARAMETERS),
                buffer(self.records.working, call.nodes() * width),
                buffer(self.records.logs, extent.span(Pool::Logs) * width),
                buffer(self.states, extent.span(Pool::States) * self.shape.state()),
                buffer(self.scratch, extent.scratch_states * self.shape.state()),
                buffer(target, call.nodes() * columns),
                SizesLaunch::new(heads, value_dim, width, queries, keys, values, self.steps),
                key_dim / 4,
                rule,
            );
        }
    }
}

#[derive(CubeLaunch, CubeType)]
struct Sizes {
    heads: usize,
    value_dim: usize,
    record: usize,
    queries: usize,
    keys: usize,
    values: usize,
    steps: usize,
}

/// What a unit knows of its column. The places are within a record.
#[derive(CubeType)]
struct Column {
    query: usize,
    key: usize,
    value: usize,
    step: usize,
    strength: usize,
    decay_rate: f32,
    skip: f32,
}

#[cube(launch_unchecked)]
fn recur(
    call: &[u32],
    parameters: &[f32],
    records: &[Quad],
    logs: &[Quad],
    states: &mut [Quad],
    scratch: &mut [Quad],
    target: &mut [f32],
    sizes: &Sizes,
    #[comptime] quads: usize,
    #[comptime] rule: Rule,
) {
    let (index, tree, columns) = (ABSOLUTE_POS_X as usize, CUBE_POS_Y as usize, sizes.heads * sizes.value_dim);
    if tree >= call[call::TREES] as usize || index >= columns {
        terminate!();
    }
    let head = index / sizes.value_dim;
    let key_head = usize::cast_from(parameters[head * PARAMETERS + KEY_HEAD]);
    let column = Column {
        query: sizes.queries + key_head * 4 * quads,
        key: sizes.keys + key_head * 4 * quads,
        value: sizes.values + index,
        step: sizes.steps + head,
        strength: sizes.steps + sizes.heads + head,
        decay_rate: parameters[head * PARAMETERS + DECAY_RATE],
        skip: parameters[head * PARAMETERS + SKIP],
    };

    let mut state = Array::<Quad>::new(quads);
    let starts = call[call::TREE_STARTS] as usize + tree;
    for step in range_stepped(call[starts] as usize, call[starts + 1] as usize, call::STEP_FIELDS) {
        // A state is stored as `[quads, columns]`, so that neighbouring units read neighbouring words.
        let from = call[step + call::FROM] as usize;
        if from % KINDS == STORED {
            load(&mut state, &*states, from / KINDS * quads * columns + index, columns, quads);
        } else if from % KINDS == WORKING {
            load(&mut state, &*scratch, from / KINDS * quads * columns + index, columns, quads);
        } else if from % KINDS == NOWHERE {
            #[unroll]
            for quad in 0..quads {
                state[quad] = Quad::new(0.0f32);
            }
        }

        let source = call[step + call::UPDATE] as usize;
        let (row, record) = (source / KINDS, source / KINDS * sizes.record);
        if source % KINDS == STORED {
            update(&mut state, logs, record, &column, quads, rule);
        } else {
            update(&mut state, records, record, &column, quads, rule);
            target[row * columns + index] = answer(&state, records, record, &column, quads, rule);
        }

        let to = call[step + call::TO] as usize;
        if to % KINDS == STORED {
            store(&state, states, to / KINDS * quads * columns + index, columns, quads);
        } else if to % KINDS == WORKING {
            store(&state, scratch, to / KINDS * quads * columns + index, columns, quads);
        }
    }
}

#[cube]
fn load(state: &mut Array<Quad>, source: &[Quad], first: usize, stride: usize, #[comptime] quads: usize) {
    #[unroll]
    for quad in 0..quads {
        state[quad] = source[first + quad * stride];
    }
}

#[cube]
fn store(state: &Array<Quad>, target: &mut [Quad], first: usize, stride: usize, #[comptime] quads: usize) {
    #[unroll]
    for quad in 0..quads {
        target[first + quad * stride] = state[quad];
    }
}

#[cube]
fn number_at(records: &[Quad], index: usize) -> f32 {
    records[index / 4].extract_dynamic(index % 4)
}

/// The column's product with the key or the query that starts at `first`. DeltaNet gives that a length of 1, so this
/// also returns the factor for that.
#[cube]
fn overlap(state: &Array<Quad>, records: &[Quad], first: usize, #[comptime] quads: usize) -> (f32, f32) {
    let mut products = Quad::new(0.0f32);
    let mut squares = Quad::new(0.0f32);
    #[unroll]
    for quad in 0..quads {
        let numbers = records[first / 4 + quad];
        products = fma(numbers, state[quad], products);
        squares = fma(numbers, numbers, squares);
    }
    (products.vector_sum(), 1.0f32 / (squares.vector_sum() + UNIT_EPSILON).sqrt())
}

#[cube]
fn update(
    state: &mut Array<Quad>,
    records: &[Quad],
    record: usize,
    column: &Column,
    #[comptime] quads: usize,
    #[comptime] rule: Rule,
) {
    let (step, value) = (number_at(records, record + column.step), number_at(records, record + column.value));
    let decay = (column.decay_rate * step).exp();
    let mut factor = value * step;
    if comptime!(rule == Rule::Delta) {
        let (known, to_unit) = overlap(&*state, records, record + column.key, quads);
        factor = (value - known * to_unit * decay) * number_at(records, record + column.strength) * to_unit;
    }
    #[unroll]
    for quad in 0..quads {
        let key = records[(record + column.key) / 4 + quad];
        state[quad] = fma(key, Quad::new(factor), state[quad] * Quad::new(decay));
    }
}

#[cube]
fn answer(
    state: &Array<Quad>,
    records: &[Quad],
    record: usize,
    column: &Column,
    #[comptime] quads: usize,
    #[comptime] rule: Rule,
) -> f32 {
    let (product, to_unit) = overlap(state, records, record + column.query, quads);
    if comptime!(rule == Rule::Delta) {
        product * to_unit * comptime!(f32::sqrt(0.25 / quads as f32))
    } else {
        product + column.skip * number_at(records, record + column.value)
    }
}
