//! Reads a call's queries, keys and values, normalised and turned.

#![allow(clippy::manual_checked_ops, reason = "a kernel has no `Option`")]

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::fused::kernels::buffer;
use crate::fused::kernels::call::{self, DeviceCall};
use crate::fused::kernels::numbers::{Quad, sigmoid};

/// Queries, keys or values in `f32`, as `[nodes, heads, head_dim]`.
#[derive(Clone, Copy)]
pub(crate) struct Heads<'a> {
    pub(crate) numbers: &'a Handle,
    pub(crate) offset: usize,
    pub(crate) strides: [usize; 3],
    pub(crate) norm: Option<HeadNorm>,
    pub(crate) turn: Turn,
}

/// A root-mean-square norm for each head.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HeadNorm {
    /// Where its `head_dim` factors start among the parameters.
    pub(crate) scales: usize,
    pub(crate) epsilon: f32,
}

/// A rotary table's share of each node's turns. The default turns nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Turn {
    pub(crate) start: usize,
    pub(crate) pairs: usize,
}

/// Numbers whose sigmoids multiply the result. They are in the rows of the queries.
#[derive(Clone, Copy, Debug, Default, CubeLaunch, CubeType)]
pub(crate) struct Gate {
    pub(crate) offset: usize,
    /// How many numbers of the result share one. It is 0 if there is no gate.
    pub(crate) dims: usize,
}

impl Heads<'_> {
    /// The kernel's argument for `count` heads.
    pub(super) fn source(&self, call: &DeviceCall, count: usize, head_dim: usize) -> SourceLaunch {
        let Self { numbers, offset, strides: [node_stride, head_stride, stride], norm, turn } = *self;
        assert!(2 * turn.pairs <= head_dim && turn.start + 2 * turn.pairs <= call.extent().turns);
        let last = offset + (call.nodes() - 1) * node_stride + (count - 1) * head_stride + (head_dim - 1) * stride;
        let HeadNorm { scales, epsilon } = norm.unwrap_or(HeadNorm { scales: 0, epsilon: 0.0 });
        let numbers = buffer(numbers, last + 1);
        let has_norm = norm.is_some().into();
        SourceLaunch::new(
            numbers,
            offset,
            node_stride,
            head_stride,
            stride,
            has_norm,
            scales,
            epsilon,
            turn.start,
            turn.pairs,
        )
    }
}

#[derive(CubeLaunch, CubeType)]
pub(super) struct Source {
    numbers: Box<[f32]>,
    offset: usize,
    node_stride: usize,
    head_stride: usize,
    stride: usize,
    /// 0 or 1.
    has_norm: u32,
    scales: usize,
    epsilon: f32,
    first_turn: usize,
    pairs: usize,
}

/// Four numbers of a head of a node. Those past the head's end are zero.
#[cube]
pub(super) fn read_quad(
    source: &Source,
    call: &[u32],
    parameters: &[f32],
    node: usize,
    head: usize,
    quad: usize,
    head_dim: usize,
) -> Quad {
    let start = source.offset + node * source.node_stride + head * source.head_stride;
    let mut spread = 1.0f32;
    if source.has_norm == 1 {
        let mut squares = 0.0f32;
        for dim in 0..head_dim {
            let number = source.numbers[start + dim * source.stride];
            squares += number * number;
        }
        spread = (squares / f32::cast_from(head_dim) + source.epsilon).sqrt();
    }
    let turns = call::field(call, node, call::TURNS) + source.first_turn;
    let mut numbers = Quad::new(0.0f32);
    #[unroll]
    for lane in 0..4usize {
        let dim = 4 * quad + lane;
        if dim < head_dim {
            let mut number = read_scaled(source, parameters, start, dim);
            if dim < 2 * source.pairs {
                let partner = read_scaled(source, parameters, start, (dim + source.pairs) % (2 * source.pairs));
                let turn = turns + 2 * (dim % source.pairs);
                let (cos, sin) = (f32::reinterpret(call[turn]), f32::reinterpret(call[turn + 1]));
                number = number * cos + partner * select(dim < source.pairs, -sin, sin);
            }
            numbers.insert(lane, number / spread);
        }
    }
    numbers
}

#[cube]
fn read_scaled(source: &Source, parameters: &[f32], start: usize, dim: usize) -> f32 {
    let mut number = source.numbers[start + dim * source.stride];
    if source.has_norm == 1 {
        number *= parameters[source.scales + dim];
    }
    number
}

/// What multiplies one number of a node's result. `column` counts over all its heads.
#[cube]
pub(super) fn gate_factor(queries: &Source, gate: &Gate, node: usize, column: usize) -> f32 {
    let mut factor = 1.0f32;
    if gate.dims > 0 {
        factor = sigmoid(queries.numbers[node * queries.node_stride + gate.offset + column / gate.dims]);
    }
    factor
}
