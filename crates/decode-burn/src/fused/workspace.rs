//! The buffers that the layers work in, and recordings of their launches.
//!
//! Launching a kernel takes the host longer than a small one takes a GPU. So the launches of a call are recorded, and
//! replayed for later calls of that size: the buffers stay in place, and only the [`Call`] in one of them changes.

#![allow(unsafe_code, reason = "it replays recorded launches")]

use std::collections::HashMap;

use burn_cubecl::cubecl::client::Graph;
use burn_cubecl::cubecl::config::profiling::ProfilingLogLevel;
use burn_cubecl::cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use burn_cubecl::cubecl::server::Handle;

use super::call::{Call, DeviceCall};
use super::gpu::Gpu;
use super::kernels::attention::parts_bytes;
use crate::{Error, Result};

const WHAT: &str = "the states of a call";
/// A larger call is a prompt's. It seldom comes again, and keeps the device busy for longer than its launches take.
const LARGEST_RECORDED: usize = 128;
/// Room for the call of a short answer, as a new buffer for it drops the recordings.
const SMALLEST_CALL_BYTES: usize = 64 << 10;

/// The numbers that a node has in each buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Widths {
    pub(super) hidden: usize,
    /// Its queries, keys and values, and later the inside of its MLP.
    pub(super) inner: usize,
    pub(super) heads: usize,
    pub(super) head_dim: usize,
}

#[derive(Debug)]
pub(super) struct Buffers {
    pub(super) states: Handle,
    pub(super) inner: Handle,
    pub(super) queries: Handle,
    pub(super) attended: Handle,
    pub(super) parts: Handle,
    call: Handle,
    nodes: usize,
    widths: Widths,
}

impl Buffers {
    fn new(gpu: &Gpu, widths: Widths, nodes: usize, call_bytes: usize) -> Result<Self> {
        let for_each_node = |numbers: usize| gpu.reserve(WHAT, 4 * nodes * numbers);
        Ok(Self {
            states: for_each_node(widths.hidden)?,
            inner: for_each_node(widths.inner)?,
            queries: for_each_node(widths.heads * widths.head_dim.next_multiple_of(4))?,
            attended: for_each_node(widths.heads * widths.head_dim)?,
            parts: gpu.reserve(WHAT, parts_bytes(widths.head_dim))?,
            call: gpu.reserve(WHAT, call_bytes.next_power_of_two().max(SMALLEST_CALL_BYTES))?,
            nodes,
            widths,
        })
    }
}

/// All that decides a call's launches, beside the buffers and the stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Launches {
    /// Tells one set of weights from every other.
    pub(super) weights: u64,
    pub(super) first_store: usize,
    pub(super) nodes: usize,
    pub(super) splits: usize,
}

/// It is empty until the first call.
#[derive(Debug, Default)]
pub(crate) struct Workspace {
    buffers: Option<Buffers>,
    /// `None` where the device made no recording.
    recordings: HashMap<Launches, Option<Graph>>,
}

impl Workspace {
    /// Call this whenever a store moves or goes, as the recordings name its buffer.
    pub(crate) fn forget_recordings(&mut self) {
        self.recordings.clear();
    }

    /// Makes room for `nodes` nodes, and sends `call` to the device.
    pub(super) fn begin(&mut self, gpu: &Gpu, widths: Widths, call: &Call, nodes: usize) -> Result<DeviceCall> {
        let buffers = match self.buffers.take() {
            Some(held) if held.widths == widths && held.nodes >= nodes && held.call.size() >= call.bytes() as u64 => {
                held
            }
            outgrown => {
                self.forget_recordings();
                let (held_nodes, held_bytes) = outgrown.map_or((0, 0), |held| (held.nodes, held.call.size() as usize));
                Buffers::new(gpu, widths, nodes.max(held_nodes), call.bytes().max(held_bytes))?
            }
        };
        Ok(call.upload(gpu, &self.buffers.insert(buffers).call, nodes))
    }

    /// Makes the launches that `launch` makes, from a recording where it can, and returns the buffers.
    pub(super) fn run(&mut self, gpu: &Gpu, key: Launches, launch: impl Fn(&Buffers) + Sync) -> Result<&Buffers> {
        let buffers = self.buffers.as_ref().expect("`begin` comes first");
        if key.nodes > LARGEST_RECORDED || is_profiled() {
            launch(buffers);
            return Ok(buffers);
        }
        match self.recordings.entry(key).or_insert_with(|| record(gpu, || launch(buffers))) {
            // SAFETY: the recording names the weights, these buffers and the stores. Its key stands for the weights,
            // which the caller holds, and it is forgotten before any of the others goes. Nothing but this model uses
            // them, and only on this stream.
            Some(recording) => unsafe { recording.replay() }.map_err(Error::device)?,
            None => launch(buffers),
        }
        Ok(buffers)
    }
}

/// CubeCL's profiler does not see a replay, and cannot time a launch that is being recorded.
fn is_profiled() -> bool {
    !matches!(CubeClRuntimeConfig::get().profiling.logger.level, ProfilingLogLevel::Disabled)
}

/// Records launches without making them. It holds the device meanwhile, so that no other thread's get in.
fn record(gpu: &Gpu, launch: impl FnOnce() + Send) -> Option<Graph> {
    let client = gpu.client();
    let record = || {
        client.graph_prepare().and_then(|()| client.start_capture()).ok()?;
        launch();
        client.stop_capture().ok()
    };
    client.exclusive(record).ok().flatten()
}
