use std::sync::OnceLock;

use burn::tensor::{Device, Int, Tensor};
use decode_core::{Node, NodeTable};

use crate::cache::{Cache, Layers, PlainLayer, Store};
#[cfg(feature = "wgpu")]
use crate::fused::{self, Gpu, Nodes, TensorAttention};
use crate::masked::MaskedAttention;
use crate::{Error, Result};

/// The nodes that one call evaluates, and their view of the KV cache.
#[derive(Debug)]
pub struct Pass<'a> {
    device: &'a Device,
    table: &'a NodeTable,
    nodes: &'a [Node],
    slots: &'a [usize],
    positions: Vec<usize>,
    pub(crate) cache: &'a mut Cache,
    /// How many layers have attended in Burn's own operations.
    plain_layers: usize,
    // Each of these is sent to the device when it is first needed.
    tokens: OnceLock<Tensor<1, Int>>,
    masked: Option<MaskedAttention>,
    #[cfg(feature = "wgpu")]
    fused: Option<TensorAttention>,
}

impl<'a> Pass<'a> {
    /// A pass over `nodes`, of which there is at least one, and which the table holds in `slots`.
    pub(crate) fn new(
        table: &'a NodeTable,
        nodes: &'a [Node],
        slots: &'a [usize],
        cache: &'a mut Cache,
        device: &'a Device,
    ) -> Self {
        cache.begin_pass();
        Self {
            device,
            table,
            nodes,
            slots,
            positions: slots.iter().map(|&slot| table.position(slot)).collect(),
            cache,
            plain_layers: 0,
            tokens: OnceLock::new(),
            masked: None,
            #[cfg(feature = "wgpu")]
            fused: None,
        }
    }

    /// Each node's token.
    pub fn tokens(&self) -> Tensor<1, Int> {
        let tokens = self.nodes.iter().map(|node| node.token() as usize);
        self.tokens.get_or_init(|| indices(tokens, self.device)).clone()
    }

    /// Each node's position in its own sequence, from 0. Siblings share one.
    pub fn positions(&self) -> &[usize] {
        &self.positions
    }

    /// [`positions`](Self::positions), on the device.
    pub fn position_ids(&self) -> Tensor<1, Int> {
        indices(self.positions.iter().copied(), self.device)
    }

    /// Caches the next layer's keys and values, and lets each node attend to itself and its ancestors. Call it once
    /// for each layer, in the same order in every pass.
    ///
    /// `queries` and the result are `[nodes, heads, head_dim]`. `keys` and `values` are `[nodes, kv_heads, head_dim]`,
    /// where each head serves `heads / kv_heads` neighbouring query heads. Scores are divided by `sqrt(head_dim)`.
    ///
    /// On a device that runs the fused kernels this takes one or two launches, and builds no mask.
    pub fn attend(&mut self, queries: Tensor<3>, keys: Tensor<3>, values: Tensor<3>) -> Result<Tensor<3>> {
        #[cfg(feature = "wgpu")]
        if let Some(cache) = self.cache.fused.as_ref().filter(|_| TensorAttention::takes(&keys)) {
            self.check(cache.next_heads(), &queries, &keys, &values)?;
            let (gpu, dtype) = (cache.gpu().clone(), self.cache.dtype.unwrap_or(keys.dtype()));
            let attention = self.fused.take().map_or_else(|| TensorAttention::new(&gpu, self.nodes()), Ok)?;
            let attended = attention.attend(self.fused_cache(&gpu)?, [queries, keys, values], dtype);
            self.fused = Some(attention);
            return attended;
        }
        self.attend_masked(queries, keys, values)
    }

    /// [`attend`](Self::attend) in Burn's own operations, on any device.
    pub(crate) fn attend_masked(
        &mut self,
        queries: Tensor<3>,
        keys: Tensor<3>,
        values: Tensor<3>,
    ) -> Result<Tensor<3>> {
        let cached = self.cache.plain.get(self.plain_layers).map(|layer| layer.keys.dims());
        self.check(cached.map(|[kv_heads, _, head_dim]| [kv_heads, head_dim]), &queries, &keys, &values)?;
        let masked = self.masked.get_or_insert_with(|| MaskedAttention::new(self.table, self.slots, self.device));
        if cached.is_none() {
            if let Some(dtype) = self.cache.dtype.filter(|&dtype| !self.device.supports_dtype(dtype)) {
                return Err(Error::CacheDtype { dtype });
            }
            let store = |entries: &Tensor<3>| {
                let [_, kv_heads, head_dim] = entries.dims();
                let dtype = self.cache.dtype.unwrap_or(entries.dtype());
                Store::zeros([kv_heads, masked.span(), head_dim], self.device, dtype)
            };
            let layer = PlainLayer { keys: store(&keys), values: store(&values) };
            self.cache.plain.push(layer);
        }
        let layer = &mut self.cache.plain[self.plain_layers];
        self.plain_layers += 1;
        Ok(masked.attend(queries, (keys, &mut layer.keys), (values, &mut layer.values)))
    }

    /// How many layers have attended.
    pub(crate) fn layers(&self) -> Layers {
        Layers { plain: self.plain_layers, fused: self.cache.fused_so_far() }
    }

    #[cfg(feature = "wgpu")]
    pub(crate) fn nodes(&self) -> Nodes<'a> {
        Nodes { table: self.table, nodes: self.nodes, slots: self.slots }
    }

    /// The cache of the fused kernels, for weights that are on `gpu`.
    #[cfg(feature = "wgpu")]
    pub(crate) fn fused_cache(&mut self, gpu: &Gpu) -> Result<&mut fused::Cache> {
        let wrong = || Error::WrongDevice {
            what: "weights",
            actual: format!("{gpu:?}"),
            expected: format!("{:?}", self.device),
        };
        self.cache.fused.as_mut().filter(|cache| cache.gpu().is_same_device(gpu)).ok_or_else(wrong)
    }

    /// `cached` is the number and the width of the key heads that the layer had before.
    fn check(
        &self,
        cached: Option<[usize; 2]>,
        queries: &Tensor<3>,
        keys: &Tensor<3>,
        values: &Tensor<3>,
    ) -> Result<()> {
        let (nodes, [_, heads, _]) = (self.positions.len(), queries.dims());
        let [kv_heads, head_dim] = cached.unwrap_or([keys.dims()[1], keys.dims()[2]].map(|size| size.max(1)));
        check_tensor("keys", keys, [nodes, kv_heads, head_dim], self.device)?;
        check_tensor("values", values, [nodes, kv_heads, head_dim], self.device)?;
        check_tensor("queries", queries, [nodes, heads.max(1).next_multiple_of(kv_heads), head_dim], self.device)
    }
}

pub(crate) fn check_tensor<const D: usize>(
    what: &'static str,
    tensor: &Tensor<D>,
    shape: [usize; D],
    device: &Device,
) -> Result<()> {
    if tensor.dims() != shape {
        return Err(Error::Shape { what, actual: tensor.dims().to_vec(), expected: shape.to_vec() });
    }
    match tensor.device() {
        actual if actual == *device => Ok(()),
        actual => Err(Error::WrongDevice { what, actual: format!("{actual:?}"), expected: format!("{device:?}") }),
    }
}

pub(crate) fn indices(values: impl Iterator<Item = usize>, device: &Device) -> Tensor<1, Int> {
    let values: Vec<_> = values.map(|value| value as i64).collect();
    Tensor::from_data(&values[..], device)
}
