//! A norm that no product can take along: after a block, on embeddings, or on each head of a recurrence.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::buffer;
use super::call::{self, DeviceCall, Pool};
use super::numbers::{Quad, sigmoid};
use super::product::fold::cube_total;

/// As many as a head of a recurrence usually has numbers.
pub(super) const UNITS: usize = 128;

/// A norm on a device.
#[derive(Clone, Debug)]
pub(crate) struct Norm {
    /// `len` factors, and then as many biases.
    pub(crate) numbers: Handle,
    /// Groups of numbers take their factors one after another, and start again at the end.
    pub(crate) len: usize,
    pub(crate) centres: bool,
    pub(crate) epsilon: f32,
}

/// Some neighbouring numbers of each node's row of a buffer.
#[derive(Clone, Copy)]
pub(crate) struct NodeRows<'a> {
    pub(crate) buffer: &'a Handle,
    pub(crate) first: usize,
    pub(crate) stride: usize,
    pub(crate) by: By,
}

/// Which row is a node's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum By {
    Node,
    Slot,
    ParentSlot,
}

impl<'a> NodeRows<'a> {
    /// Whole rows of `width` numbers, in the order of the call.
    pub(crate) fn whole(buffer: &'a Handle, width: usize) -> Self {
        Self { buffer, first: 0, stride: width, by: By::Node }
    }

    fn arguments(&self, call: &DeviceCall, width: usize) -> (BufferArg, GridLaunch) {
        assert!(self.first + width <= self.stride);
        let rows = if self.by == By::Node { call.nodes() } else { call.extent().span(Pool::Slots) };
        let field = if self.by == By::Slot { call::SLOT } else { call::PARENT_SLOT };
        let grid = GridLaunch::new(self.first, self.stride, (self.by != By::Node).into(), field);
        (buffer(self.buffer, rows * self.stride), grid)
    }
}

/// How a result meets other numbers.
#[derive(Clone, Copy)]
pub(crate) enum Meeting<'a> {
    /// It replaces the target.
    Alone,
    /// It is added to the target, or to `base` in its place, and the sum is scaled.
    Added { base: Option<NodeRows<'a>>, state_scale: f32 },
    /// The source is multiplied by `silu(gate)` before the norm.
    GatedBefore(NodeRows<'a>),
    /// The result is.
    GatedAfter(NodeRows<'a>),
}

const ALONE: u32 = 0;
const ADDED_TO_TARGET: u32 = 1;
const ADDED_TO_OTHER: u32 = 2;
const GATED_BEFORE: u32 = 3;
const GATED_AFTER: u32 = 4;

/// `scale * norm(source)`, for each of `groups` groups of `width` numbers of each node.
pub(crate) struct Normalise<'a> {
    pub(crate) norm: Option<&'a Norm>,
    pub(crate) groups: usize,
    pub(crate) width: usize,
    pub(crate) scale: f32,
    pub(crate) meeting: Meeting<'a>,
}

impl<'a> Normalise<'a> {
    /// Just `norm`, on rows that are as wide as it.
    pub(crate) fn new(norm: &'a Norm) -> Self {
        Self { norm: Some(norm), groups: 1, width: norm.len, scale: 1.0, meeting: Meeting::Alone }
    }

    /// `target` is no other buffer of the launch.
    pub(crate) fn launch(&self, client: &Client, call: &DeviceCall, source: NodeRows<'_>, target: NodeRows<'_>) {
        let (meeting, other, state_scale) = match self.meeting {
            Meeting::Alone => (ALONE, source, 1.0),
            Meeting::Added { base: None, state_scale } => (ADDED_TO_TARGET, source, state_scale),
            Meeting::Added { base: Some(base), state_scale } => (ADDED_TO_OTHER, base, state_scale),
            Meeting::GatedBefore(gate) => (GATED_BEFORE, gate, 1.0),
            Meeting::GatedAfter(gate) => (GATED_AFTER, gate, 1.0),
        };
        let [(source, source_grid), (other, other_grid), (target, target_grid)] =
            [source, other, target].map(|rows| rows.arguments(call, self.groups * self.width));
        // SAFETY: each buffer has the rows and the columns that the call and the groups reach.
        unsafe {
            normalise::launch_unchecked(
                client,
                CubeCount::Static(self.groups as u32, call.nodes() as u32, 1),
                CubeDim::new_1d(UNITS as u32),
                buffer(call.words(), 0),
                source,
                other,
                target,
                source_grid,
                other_grid,
                target_grid,
                scales(self.norm, call.words()),
                self.width,
                meeting,
                self.scale,
                state_scale,
            );
        }
    }
}

/// The kernel's argument for a norm. With none, it binds `unread`.
pub(super) fn scales(norm: Option<&Norm>, unread: &Handle) -> ScalesLaunch {
    match norm {
        Some(norm) => {
            ScalesLaunch::new(buffer(&norm.numbers, 2 * norm.len), norm.len, norm.centres.into(), norm.epsilon)
        }
        None => ScalesLaunch::new(buffer(unread, 0), 0, 0, 0.0),
    }
}

#[derive(CubeLaunch, CubeType)]
pub(super) struct Scales {
    numbers: Box<[f32]>,
    /// 0 if there is no norm.
    len: usize,
    /// 0 or 1.
    centres: u32,
    epsilon: f32,
}

#[derive(CubeLaunch, CubeType)]
struct Grid {
    first: usize,
    stride: usize,
    /// 0 or 1.
    is_by_field: u32,
    field: usize,
}

/// Where this cube's group starts.
#[cube]
fn start(call: &[u32], grid: &Grid, width: usize) -> usize {
    let node = CUBE_POS_Y as usize;
    let row = select(grid.is_by_field == 1, call::field(call, node, grid.field), node);
    row * grid.stride + grid.first + CUBE_POS_X as usize * width
}

#[cube(launch_unchecked)]
fn normalise(
    call: &[u32],
    source: &[f32],
    other: &[f32],
    target: &mut [f32],
    source_grid: &Grid,
    other_grid: &Grid,
    target_grid: &Grid,
    scales: &Scales,
    width: usize,
    meeting: u32,
    scale: f32,
    state_scale: f32,
) {
    if CUBE_POS_Y >= call[call::NODES] {
        terminate!();
    }
    let (from, beside, to) =
        (start(call, source_grid, width), start(call, other_grid, width), start(call, target_grid, width));
    let unit = UNIT_POS as usize;
    let mut mean = 0.0f32;
    if scales.centres == 1 {
        let mut sum = 0.0f32;
        for index in range_stepped(unit, width, UNITS) {
            sum += input(source, other, from + index, beside + index, meeting);
        }
        mean = cube_total(Quad::new(sum), UNITS).extract(0usize) / f32::cast_from(width);
    }
    let mut squares = 0.0f32;
    for index in range_stepped(unit, width, UNITS) {
        let number = input(source, other, from + index, beside + index, meeting) - mean;
        squares += number * number;
    }
    let spread = spread(scales, squares, width);

    for index in range_stepped(unit, width, UNITS) {
        let centred = input(source, other, from + index, beside + index, meeting) - mean;
        let mut number = scale * scaled(scales, centred, spread, CUBE_POS_X as usize * width + index);
        if meeting == ADDED_TO_TARGET {
            number += target[to + index];
        } else if meeting == ADDED_TO_OTHER {
            number += other[beside + index];
        } else if meeting == GATED_AFTER {
            number *= other[beside + index] * sigmoid(other[beside + index]);
        }
        target[to + index] = number * state_scale;
    }
}

#[cube]
fn input(source: &[f32], other: &[f32], index: usize, other_index: usize, meeting: u32) -> f32 {
    let mut number = source[index];
    if meeting == GATED_BEFORE {
        number *= other[other_index] * sigmoid(other[other_index]);
    }
    number
}

/// What a norm divides `width` numbers by, from each unit's sum of their squares.
#[cube]
pub(super) fn spread(scales: &Scales, squares: f32, width: usize) -> f32 {
    (cube_total(Quad::new(squares), UNITS).extract(0usize) / f32::cast_from(width) + scales.epsilon).sqrt()
}

/// One number through the norm, if there is one.
#[cube]
pub(super) fn scaled(scales: &Scales, centred: f32, spread: f32, column: usize) -> f32 {
    let mut number = centred;
    if scales.len > 0 {
        let index = column % scales.len;
        number = centred / spread * scales.numbers[index] + scales.numbers[scales.len + index];
    }
    number
}
