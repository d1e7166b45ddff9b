//! The buffers that the blocks work in, and recordings of their launches.
//!
//! Launching a kernel takes the host longer than a small one takes a GPU. So the launches of a call are recorded, and
//! replayed for later calls of that size: the buffers stay in place, and only the call in one of them changes.

#![allow(unsafe_code, reason = "it replays recorded launches")]

use std::collections::HashMap;

use burn_cubecl::cubecl::client::Graph;
use burn_cubecl::cubecl::config::profiling::ProfilingLogLevel;
use burn_cubecl::cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use burn_cubecl::cubecl::server::Handle;

use super::gpu::Gpu;
use crate::{Error, Result};

/// A larger call is a prompt's. It seldom comes again, and keeps the device busy for longer than its launches take.
const LARGEST_RECORDED: usize = 128;
/// A new buffer drops the recordings, so each starts with room for the call of a short answer.
const FEWEST_BYTES: usize = 64 << 10;

/// Something for each buffer of a workspace: its handle, or its bytes.
#[derive(Clone, Debug, Default)]
pub(super) struct Buffers<T = Handle> {
    pub(super) call: T,
    pub(super) states: T,
    /// Those of a trained head, while the model's own are still needed.
    pub(super) head_states: T,
    /// A block's result, where it cannot be added to the states as it is computed.
    pub(super) results: T,
    /// Each node's per-layer embeddings.
    pub(super) layer_inputs: T,
    /// What a block leaves here lasts only until the next block.
    pub(super) scratch: [T; 4],
}

impl<T> Buffers<T> {
    fn each(&mut self) -> impl Iterator<Item = &mut T> {
        [&mut self.call, &mut self.states, &mut self.head_states, &mut self.results, &mut self.layer_inputs]
            .into_iter()
            .chain(&mut self.scratch)
    }
}

/// All that decides a call's launches, beside the buffers and the stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Launches {
    /// Tells one set of weights from every other.
    pub(super) weights: u64,
    pub(super) is_guess: bool,
    pub(super) first_store: usize,
    pub(super) nodes: usize,
    pub(super) most_splits: usize,
}

/// It is empty until the first call.
#[derive(Debug, Default)]
pub(super) struct Workspace {
    buffers: Option<Buffers>,
    /// `None` where the device made no recording.
    recordings: HashMap<Launches, Option<Graph>>,
}

impl Workspace {
    /// Call this whenever a store moves or goes, as the recordings name its buffer.
    pub(super) fn forget_recordings(&mut self) {
        self.recordings.clear();
    }

    /// The buffers, with at least these `bytes`.
    pub(super) fn begin(&mut self, gpu: &Gpu, mut bytes: Buffers<usize>) -> Result<&Buffers> {
        let reserve = |bytes: usize| gpu.reserve("the states of a call", bytes.max(FEWEST_BYTES));
        let mut buffers = match self.buffers.take() {
            Some(buffers) => buffers,
            None => Buffers {
                call: reserve(0)?,
                states: reserve(0)?,
                head_states: reserve(0)?,
                results: reserve(0)?,
                layer_inputs: reserve(0)?,
                scratch: [reserve(0)?, reserve(0)?, reserve(0)?, reserve(0)?],
            },
        };
        // A call grows with its context, a little at each step.
        bytes.call = bytes.call.next_power_of_two();
        for (buffer, &mut bytes) in buffers.each().zip(bytes.each()) {
            if buffer.size_in_used() < bytes as u64 {
                self.forget_recordings();
                *buffer = reserve(bytes)?;
            }
        }
        Ok(self.buffers.insert(buffers))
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
