//! A checkpoint's layers as fused kernels: six launches a layer, or seven on a long path.

use std::sync::atomic::{AtomicU64, Ordering};

use burn::tensor::{DType, Tensor};
use burn_cubecl::cubecl::prelude::Client;
use burn_cubecl::kernel::into_contiguous;
use decode_checkpoint::{self as checkpoint, Activation, Architecture, NormKind};
use decode_cube::to_cube;

use super::call::{Call, DeviceCall};
use super::gpu::Gpu;
use super::kernels::attention::{self, Attention, LARGEST_HEAD};
use super::kernels::heads::{self, HeadNorms, Heads};
use super::kernels::look_up::Key;
use super::kernels::product::{After, Merge, tiled_rows};
use super::kernels::rows::copy;
use super::kernels::weights::OCTET;
use super::matrix::Matrix;
use super::projection::{Projection, whole_bias};
use super::store::{Keys, Store, next_stores};
use super::workspace::{Buffers, Launches, Widths};
use crate::transformer::{Description, Function, Layer, Positions, Turns, suppress};
use crate::{Error, Pass, Result};

pub(crate) struct FusedTransformer {
    gpu: Gpu,
    /// No two have the same.
    id: u64,
    widths: Widths,
    kv_heads: usize,
    embedding: Matrix,
    positions: Positions<Matrix>,
    layers: Vec<FusedLayer>,
    head: Projection,
}

struct FusedLayer {
    /// Queries, keys and values.
    heads: Projection,
    head_norms: Option<HeadNorms>,
    output: Projection,
    up: Projection,
    down: Projection,
}

impl FusedTransformer {
    /// Whether the kernels can run a model.
    pub(crate) fn takes(Description { architecture, layers, .. }: &Description) -> bool {
        let takes_layer = |layer: &Layer| {
            let is_plain = |norm: &checkpoint::Norm| norm.kind == NormKind::Rms && norm.bias.is_none();
            let takes_head_norms = match (layer.query_norm, layer.key_norm) {
                (None, None) => true,
                (Some(query), Some(key)) => is_plain(query) && is_plain(key) && query.epsilon == key.epsilon,
                _ => false,
            };
            let inputs = [architecture.hidden, layer.output.weight.cols(), layer.down.weight.cols()];
            let fits = layer.heads.head_dim <= LARGEST_HEAD && inputs.iter().all(|inputs| inputs.is_multiple_of(OCTET));
            takes_head_norms && fits
        };
        !layers.is_empty() && layers.iter().all(takes_layer)
    }

    /// Copies the weights to the device, and compiles the products for every size of call.
    pub(crate) fn load(description: &Description, gpu: Gpu) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let architecture = description.architecture;
        let embedding = Matrix::load(&gpu, &architecture.embedding)?;
        let positions = description.positions.load(|table| Matrix::load(&gpu, table))?;
        let layers = description.layers.iter().map(|layer| FusedLayer::load(&gpu, layer));
        let layers = layers.collect::<Result<Vec<_>>>()?;
        let head = load_head(&gpu, architecture, &embedding)?;

        let projections = layers.iter().flat_map(|layer| [&layer.heads, &layer.output, &layer.up, &layer.down]);
        for projection in projections.chain([&head]) {
            projection.compile(gpu.client());
        }

        let (hidden, shape) = (architecture.hidden, description.layers[0].heads);
        let (heads, kv_heads, head_dim) = (shape.heads, shape.kv_heads, shape.head_dim);
        let inner = layers.iter().map(|layer| layer.heads.width().max(layer.up.width())).max().unwrap_or(0);
        let (id, widths) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), Widths { hidden, inner, heads, head_dim });
        Ok(Self { gpu, id, widths, kv_heads, embedding, positions, layers, head })
    }

    pub(crate) fn states(&self, pass: &mut Pass<'_>) -> Result<Tensor<2>> {
        let Some(gpu) = pass.cache.gpu.clone().filter(|gpu| gpu.is_same_device(&self.gpu)) else {
            let (actual, expected) = (format!("{:?}", self.gpu), format!("{:?}", pass.device));
            return Err(Error::WrongDevice { what: "weights", actual, expected });
        };
        let turns = match &self.positions {
            Positions::Rotary(rotary) => Some(Turns::new(rotary, pass.positions())),
            Positions::Learned(_) => None,
        };
        let call = Call::new(pass.table, pass.slots, turns);
        let (nodes, hidden) = (pass.slots.len(), self.widths.hidden);
        gpu.on_stream(|| {
            let first_store = pass.layers;
            let (kv_heads, head_dim) = (self.kv_heads, self.widths.head_dim);
            let keys = Keys { layers: self.layers.len(), kv_heads, head_dim, dtype: DType::F32 };
            let (stores, workspace) = next_stores(pass, &gpu, keys, call.span())?;
            // Rounding up to whole tiles costs nothing, and lets calls of several sizes share a recording.
            let call = workspace.begin(&gpu, self.widths, &call, tiled_rows(nodes))?;
            let splits = attention::splits(call.nodes() * self.widths.heads, call.longest_path());
            let key = Launches { weights: self.id, first_store, nodes: call.nodes(), splits };
            let buffers =
                workspace.run(&gpu, key, |buffers| self.launch(gpu.client(), &call, splits, &stores, buffers))?;

            // The next call overwrites the workspace, and a network may keep its states for longer.
            let states = gpu.temporary("the states of a call", nodes * hidden)?;
            copy(gpu.client(), &buffers.states, &states, nodes * hidden);
            gpu.tensor(states, [nodes, hidden])
        })
    }

    fn launch(&self, client: &Client, call: &DeviceCall, splits: usize, stores: &[&Store], buffers: &Buffers) {
        let Buffers { states, inner, queries, attended, parts, .. } = buffers;
        let Widths { heads, head_dim, .. } = self.widths;
        let strides = [(heads + 2 * self.kv_heads) * head_dim, head_dim, 1];
        let from = |first: usize, count| Heads { numbers: inner, count, offset: first * head_dim, strides };
        let projected = [from(0, heads), from(heads, self.kv_heads), from(heads + self.kv_heads, self.kv_heads)];
        let attention = Attention { heads, queries, splits, parts, target: attended };

        self.embedding.look_up(client, Key::Token, 1.0, call, states);
        if let Positions::Learned(table) = &self.positions {
            table.look_up(client, Key::Position, 1.0, call, states);
        }
        for (layer, store) in self.layers.iter().zip(stores) {
            layer.heads.apply(client, call.nodes(), states, inner);
            heads::prepare(client, call, &projected, layer.head_norms.as_ref(), store, queries);
            attention.launch(client, call, store);
            layer.output.apply(client, call.nodes(), attended, states);
            layer.up.apply(client, call.nodes(), states, inner);
            layer.down.apply(client, call.nodes(), inner, states);
        }
    }

    pub(crate) fn logits(&self, states: Tensor<2>) -> Result<Tensor<2>> {
        let ([rows, width], vocab_size) = (states.dims(), self.head.width());
        if rows == 0 || width != self.widths.hidden {
            let expected = vec![rows.max(1), self.widths.hidden];
            return Err(Error::Shape { what: "states", actual: vec![rows, width], expected });
        }
        let Some(states) = to_cube(&states.clone().cast(DType::F32)).filter(|states| self.gpu.holds(states)) else {
            let (actual, expected) = (format!("{:?}", states.device()), format!("{:?}", self.gpu));
            return Err(Error::WrongDevice { what: "states", actual, expected });
        };
        let logits = self.gpu.temporary("the logits of a call", rows * vocab_size)?;
        self.head.apply(self.gpu.client(), rows, &into_contiguous(states).handle, &logits);
        self.gpu.tensor(logits, [rows, vocab_size])
    }
}

fn load_head(gpu: &Gpu, architecture: &Architecture, embedding: &Matrix) -> Result<Projection> {
    let (matrix, source) = match &architecture.head {
        Some(head) => (Matrix::load(gpu, head)?, head),
        None => (embedding.clone(), &architecture.embedding),
    };
    let norm = Some(&architecture.final_norm);
    let mut bias = whole_bias(source, None, norm)?;
    suppress(architecture, &mut bias);
    Projection::new(gpu, norm, matrix, &bias, After::default())
}

impl FusedLayer {
    fn load(gpu: &Gpu, layer: &Layer) -> Result<Self> {
        let activation = match layer.activation {
            Function::Silu => Activation::Silu,
            Function::GeluTanh => Activation::GeluTanh,
        };
        let head_norms = match (layer.query_norm, layer.key_norm) {
            (Some(query), Some(key)) => {
                let scales = gpu.upload(&[&query.weight[..], &key.weight].concat())?;
                Some(HeadNorms { scales, epsilon: query.epsilon })
            }
            _ => None,
        };
        let heads = [layer.query, layer.key, layer.value];
        let ups: Vec<_> = layer.gate.into_iter().chain([layer.up]).collect();
        let activated = After { activation: Some(activation), is_gated: layer.gate.is_some(), ..After::default() };
        let residual = After { merge: Merge::Add { state_scale: 1.0 }, ..After::default() };
        Ok(Self {
            heads: Projection::load(gpu, Some(layer.attention_norm), &heads, After::default())?,
            head_norms,
            output: Projection::load(gpu, None, &[layer.output], residual)?,
            up: Projection::load(gpu, Some(layer.mlp_norm), &ups, activated)?,
            down: Projection::load(gpu, None, &[layer.down], residual)?,
        })
    }
}
