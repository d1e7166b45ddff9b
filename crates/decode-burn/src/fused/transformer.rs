//! A checkpoint as fused kernels.

use std::sync::atomic::{AtomicU64, Ordering};

use burn::tensor::{DType, Tensor};
use burn_cubecl::cubecl::server::Handle;
use burn_cubecl::kernel::into_contiguous;
use decode_checkpoint::{self as checkpoint, Architecture, Rotary};
use decode_core::Limits;
use decode_cube::to_cube;

use super::blocks::{Blocks, LayerInputs, Loading, Work, widest};
use super::cache::{Cache, Nodes};
use super::call::Call;
use super::embedding::Embedding;
use super::gpu::Gpu;
use super::head::Mtp;
use super::kernels::attention::most_splits;
use super::kernels::product::tiled_rows;
use super::kernels::rows::copy;
use super::limits::limits;
use super::places::Reach;
use super::projection::Projection;
use super::store::Layout;
use super::workspace::{Buffers, Launches};
use crate::{Error, Result};

pub(crate) struct FusedTransformer {
    gpu: Gpu,
    /// No two have the same.
    id: u64,
    limits: Limits,
    hidden: usize,
    rotaries: Vec<Rotary>,
    stores: Vec<Layout>,
    reach: Reach,
    embedding: Embedding,
    layer_inputs: Option<LayerInputs>,
    blocks: Blocks,
    output: Projection,
    head: Option<Mtp>,
}

impl FusedTransformer {
    /// Copies the weights to the device, and compiles the products for every size of call.
    pub(crate) fn load(architecture: &Architecture, head: Option<&checkpoint::Mtp>, gpu: Gpu) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        // It is taken apart whole, so that a new field does not compile until it is weighed.
        let Architecture {
            vocab_size: _,
            context: _,
            long_context: _,
            hidden,
            embedding: _,
            embedding_scale: _,
            embedding_norm: _,
            positions: _,
            rotaries,
            layer_inputs,
            blocks,
            final_norm,
            head: _,
            logit_scale: _,
            logit_cap: _,
            suppressed_tokens: _,
        } = architecture;
        let mut loading = Loading { gpu: &gpu, architecture, stores: Vec::new(), reach: Reach::default() };
        let embedding = Embedding::load(&loading)?;
        let layer_inputs = layer_inputs.as_ref().map(|inputs| LayerInputs::load(&loading, inputs)).transpose()?;
        let blocks = Blocks::load(&mut loading, blocks)?;
        let output = embedding.output(&loading)?;
        let head = head.map(|head| Mtp::load(&mut loading, head, &embedding, &output)).transpose()?;
        let output = output.after(&loading, final_norm)?;
        let Loading { stores, reach, .. } = loading;
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            limits: limits(architecture, &gpu, &stores, reach).has_head(head.is_some()),
            gpu,
            hidden: *hidden,
            rotaries: rotaries.clone(),
            stores,
            reach,
            embedding,
            layer_inputs,
            blocks,
            output,
            head,
        })
    }

    pub(crate) fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub(crate) fn limits(&self) -> Limits {
        self.limits
    }

    /// `cache` is on the same device, and keeps keys and values in `dtype`.
    pub(crate) fn states(&self, nodes: Nodes<'_>, cache: &mut Cache, dtype: DType) -> Result<Tensor<2>> {
        let states = self.run(nodes, cache, dtype, None)?;
        self.gpu.tensor(states, [nodes.slots.len(), self.hidden])
    }

    /// The logits of its trained head after each of `nodes`, if it has one.
    pub(crate) fn guess(&self, nodes: Nodes<'_>, cache: &mut Cache, dtype: DType) -> Result<Option<Tensor<2>>> {
        let Some(head) = &self.head else { return Ok(None) };
        let states = self.run(nodes, cache, dtype, Some(head))?;
        self.project(&head.output, &states, nodes.slots.len()).map(Some)
    }

    /// The last states of `nodes`: the model's, or those of the head that is `guessing`.
    fn run(&self, nodes: Nodes<'_>, cache: &mut Cache, dtype: DType, guessing: Option<&Mtp>) -> Result<Handle> {
        let (is_guess, mut call) = (guessing.is_some(), Call::new(nodes.table, nodes.slots));
        call.add_turns(&self.rotaries);
        if !is_guess {
            cache.admit(self.reach, nodes, &mut call)?;
        }
        let (gpu, first_store, count) = (cache.gpu().clone(), cache.used(), nodes.slots.len());
        gpu.on_stream(|| {
            let capacity = nodes.table.limits().capacity;
            let (stores, workspace) = cache.next_stores(&self.stores, dtype, call.extent(), capacity)?;
            // Rounding up to whole tiles costs nothing, and lets calls of several sizes share a recording.
            let room = tiled_rows(count);
            let buffers = workspace.begin(&gpu, self.bytes(&call, room))?;
            if let Some(inputs) = self.layer_inputs.as_ref().filter(|_| !is_guess) {
                inputs.look_up(&gpu, nodes.nodes, buffers)?;
            }
            let most_splits = most_splits(call.extent().longest_path);
            let call = call.upload(&gpu, &buffers.call, room);
            let key = Launches { weights: self.id, is_guess, first_store, nodes: room, most_splits };
            let buffers = workspace.run(&gpu, key, |buffers| {
                let work = Work { client: gpu.client(), call: &call, buffers, stores };
                guessing.map_or_else(|| self.launch(work), |head| head.guess(work));
            })?;

            // The next call overwrites the workspace, and a network may keep its states for longer.
            let states = gpu.temporary("the states of a call", count * self.hidden)?;
            copy(gpu.client(), &buffers.states, &states, count * self.hidden);
            Ok(states)
        })
    }

    /// What the workspace needs for a call with room for `nodes` nodes.
    fn bytes(&self, call: &Call<'_>, nodes: usize) -> Buffers<usize> {
        let states = 4 * nodes * self.hidden;
        let layer_inputs = self.layer_inputs.as_ref().map_or(0, |inputs| inputs.bytes(nodes));
        let rooms = self.head.iter().map(|head| head.room(nodes, call.extent())).chain([[layer_inputs, 0, 0, 0]]);
        let scratch = rooms.fold(self.blocks.room(nodes, call.extent()), widest);
        let head_states = if self.head.is_some() { states } else { 0 };
        Buffers { call: call.bytes(), states, head_states, results: states, layer_inputs, scratch }
    }

    fn launch(&self, work: Work<'_>) {
        self.embedding.run(work, &work.buffers.states);
        if let Some(inputs) = &self.layer_inputs {
            inputs.run(work);
        }
        self.blocks.run(work);
        if let Some(head) = &self.head {
            head.follow(work);
        }
    }

    pub(crate) fn logits(&self, states: Tensor<2>) -> Result<Tensor<2>> {
        let [rows, width] = states.dims();
        if rows == 0 || width != self.hidden {
            return Err(Error::Shape {
                what: "states",
                actual: vec![rows, width],
                expected: vec![rows.max(1), self.hidden],
            });
        }
        let Some(states) = to_cube(&states.clone().cast(DType::F32)).filter(|states| self.gpu.holds(states)) else {
            let (actual, expected) = (format!("{:?}", states.device()), format!("{:?}", self.gpu));
            return Err(Error::WrongDevice { what: "states", actual, expected });
        };
        self.project(&self.output, &into_contiguous(states).handle, rows)
    }

    fn project(&self, output: &Projection, states: &Handle, rows: usize) -> Result<Tensor<2>> {
        let logits = self.gpu.temporary("the logits of a call", rows * output.width())?;
        output.apply(self.gpu.client(), rows, states, &logits);
        self.gpu.tensor(logits, [rows, output.width()])
    }
}
