//! A convolution along each node's path. A unit takes one channel of one node.

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::buffer;
use super::call::{self, DeviceCall, KINDS, Pool, STORED, WORKING};
use super::numbers::sigmoid;

/// Small cubes spread a single node over the device.
const UNITS: usize = 64;

/// A convolution, and the inputs that it has kept of earlier calls.
#[derive(Clone, Copy)]
pub(crate) struct Convolution<'a> {
    /// Rows of `channels` numbers: the biases, the tap for a node itself, that for its parent, and so on.
    pub(crate) filter: &'a Handle,
    pub(crate) channels: usize,
    pub(crate) taps: usize,
    /// A row for each place of [`Pool::Convolved`].
    pub(crate) kept: &'a Handle,
}

/// What a recurrence needs of a node: `silu(convolution(channels))`, then the softplus of a number for each head, and
/// then sigmoids up to its width.
#[derive(Clone, Copy)]
pub(crate) struct Records<'a> {
    pub(crate) heads: usize,
    /// A multiple of 4.
    pub(crate) width: usize,
    /// A row for each node of the call.
    pub(crate) working: &'a Handle,
    /// A row for each place of [`Pool::Logs`].
    pub(crate) logs: &'a Handle,
}

impl Convolution<'_> {
    /// `c * convolution(b * u)`, from rows of `[b, c, u]`.
    pub(crate) fn between_gates(&self, client: &Client, call: &DeviceCall, source: &Handle, target: &Handle) {
        let (filter, kept) = self.arguments(call, source, 3 * self.channels);
        // SAFETY: `arguments` checks all but the target, which has a row for each node.
        unsafe {
            convolve_between_gates::launch_unchecked(
                client,
                cubes(call, self.channels),
                CubeDim::new_1d(UNITS as u32),
                buffer(call.words(), 0),
                filter,
                kept,
                buffer(target, call.nodes() * self.channels),
            );
        }
    }

    /// Makes each node's record from the start of its row of `source`, and logs those that the call asks for.
    pub(crate) fn record(
        &self,
        client: &Client,
        call: &DeviceCall,
        source: &Handle,
        stride: usize,
        records: Records<'_>,
    ) {
        assert!(self.channels <= records.width && records.width <= stride);
        let (filter, kept) = self.arguments(call, source, stride);
        // SAFETY: `arguments` checks all but the records, which have a row for each node and each log.
        unsafe {
            convolve_to_records::launch_unchecked(
                client,
                cubes(call, records.width),
                CubeDim::new_1d(UNITS as u32),
                buffer(call.words(), 0),
                filter,
                kept,
                buffer(records.working, call.nodes() * records.width),
                buffer(records.logs, call.extent().span(Pool::Logs) * records.width),
                records.heads,
                records.width,
            );
        }
    }

    fn arguments(&self, call: &DeviceCall, source: &Handle, stride: usize) -> (FilterLaunch, BufferArg) {
        let Self { filter, channels, taps, kept } = *self;
        assert!(taps <= call.extent().taps);
        let (source, filter) = (buffer(source, call.nodes() * stride), buffer(filter, (1 + taps) * channels));
        let kept = buffer(kept, call.extent().span(Pool::Convolved) * channels);
        (FilterLaunch::new(source, stride, filter, channels, taps), kept)
    }
}

fn cubes(call: &DeviceCall, width: usize) -> CubeCount {
    CubeCount::Static(width.div_ceil(UNITS) as u32, call.nodes() as u32, 1)
}

#[derive(CubeLaunch, CubeType)]
struct Filter {
    source: Box<[f32]>,
    stride: usize,
    numbers: Box<[f32]>,
    channels: usize,
    taps: usize,
}

#[cube(launch_unchecked)]
fn convolve_between_gates(call: &[u32], filter: &Filter, kept: &mut [f32], target: &mut [f32]) {
    let (channel, node) = (ABSOLUTE_POS_X as usize, CUBE_POS_Y as usize);
    if node >= call[call::NODES] as usize || channel >= filter.channels {
        terminate!();
    }
    let gate = filter.source[node * filter.stride + filter.channels + channel];
    target[node * filter.channels + channel] = gate * convolve(call, filter, kept, true);
}

#[cube(launch_unchecked)]
fn convolve_to_records(
    call: &[u32],
    filter: &Filter,
    kept: &mut [f32],
    working: &mut [f32],
    logs: &mut [f32],
    heads: usize,
    width: usize,
) {
    let (column, node) = (ABSOLUTE_POS_X as usize, CUBE_POS_Y as usize);
    if node >= call[call::NODES] as usize || column >= width {
        terminate!();
    }
    let mut number = filter.source[node * filter.stride + column];
    if column < filter.channels {
        number = convolve(call, filter, kept, false);
        number *= sigmoid(number);
    } else if column < filter.channels + heads {
        number = softplus(number);
    } else {
        number = sigmoid(number);
    }
    working[node * width + column] = number;
    let log = call::field(call, node, call::LOG);
    if log % KINDS == STORED {
        logs[log / KINDS * width + column] = number;
    }
}

/// This unit's output. It also keeps the node's input, if a later call can look back at it.
#[cube]
fn convolve(call: &[u32], filter: &Filter, kept: &mut [f32], #[comptime] is_gated: bool) -> f32 {
    let (channel, node) = (ABSOLUTE_POS_X as usize, CUBE_POS_Y as usize);
    let (spots, own) = (call::field(call, node, call::INPUTS), input(filter, node, is_gated));
    let own_spot = call[spots] as usize;
    if own_spot % KINDS == STORED {
        kept[own_spot / KINDS * filter.channels + channel] = own;
    }
    let mut sum = filter.numbers[channel] + filter.numbers[filter.channels + channel] * own;
    for back in 1..filter.taps {
        let (spot, tap) = (call[spots + back] as usize, filter.numbers[(1 + back) * filter.channels + channel]);
        if spot % KINDS == STORED {
            sum += tap * kept[spot / KINDS * filter.channels + channel];
        } else if spot % KINDS == WORKING {
            sum += tap * input(filter, spot / KINDS, is_gated);
        }
    }
    sum
}

#[cube]
fn input(filter: &Filter, node: usize, #[comptime] is_gated: bool) -> f32 {
    let index = node * filter.stride + ABSOLUTE_POS_X as usize;
    let mut number = filter.source[index];
    if is_gated {
        number *= filter.source[index + 2 * filter.channels];
    }
    number
}

#[cube]
fn softplus(x: f32) -> f32 {
    let power = (-x.abs()).exp();
    // Near 1 a shader's logarithm has few good digits, and steps are often that short.
    let series = power * (1.0f32 - power * (0.5f32 - power * (0.333_333_34f32 - power * 0.25f32)));
    x.max(0.0f32) + select(power < 0.03f32, series, (1.0f32 + power).ln())
}
