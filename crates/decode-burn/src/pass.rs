use std::sync::OnceLock;

use burn::tensor::{Device, Int, Tensor};
use decode_core::NodeTable;

use crate::cache::{Cache, LayerCache, Store};
#[cfg(feature = "wgpu")]
use crate::fused::TensorAttention;
use crate::masked::MaskedAttention;
use crate::{Error, Result};

/// The nodes that one call evaluates, and their view of the KV cache.
#[derive(Debug)]
pub struct Pass<'a> {
    pub(crate) device: &'a Device,
    pub(crate) table: &'a NodeTable,
    pub(crate) slots: &'a [usize],
    positions: Vec<usize>,
    pub(crate) cache: &'a mut Cache,
    /// How many layers have attended.
    pub(crate) layers: usize,
    // Each of these is sent to the device when it is first needed.
    tokens: OnceLock<Tensor<1, Int>>,
    masked: Option<MaskedAttention>,
    #[cfg(feature = "wgpu")]
    fused: Option<TensorAttention>,
}

impl<'a> Pass<'a> {
    /// A pass over the nodes in `slots`, of which there is at least one.
    pub(crate) fn new(table: &'a NodeTable, slots: &'a [usize], cache: &'a mut Cache, device: &'a Device) -> Self {
        Self {
            device,
            table,
            slots,
            positions: slots.iter().map(|&slot| table.position(slot)).collect(),
            cache,
            layers: 0,
            tokens: OnceLock::new(),
            masked: None,
            #[cfg(feature = "wgpu")]
            fused: None,
        }
    }

    /// Each node's token.
    pub fn tokens(&self) -> Tensor<1, Int> {
        let tokens = self.slots.iter().map(|&slot| self.table.token(slot) as usize);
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
    /// On a device that runs the fused kernels this takes two or three launches, and builds no mask.
    pub fn attend(&mut self, queries: Tensor<3>, keys: Tensor<3>, values: Tensor<3>) -> Result<Tensor<3>> {
        #[cfg(feature = "wgpu")]
        if let Some(gpu) = self.cache.gpu.clone().filter(|_| TensorAttention::takes(&keys)) {
            self.check(&queries, &keys, &values)?;
            let attention = match self.fused.take() {
                Some(attention) => attention,
                None => TensorAttention::new(gpu, self)?,
            };
            let attended = attention.attend(self, [queries, keys, values]);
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
        self.check(&queries, &keys, &values)?;
        let masked = self.masked.get_or_insert_with(|| MaskedAttention::new(self.table, self.slots, self.device));
        if self.layers == self.cache.layers.len() {
            if let Some(dtype) = self.cache.dtype.filter(|&dtype| !self.device.supports_dtype(dtype)) {
                return Err(Error::CacheDtype { dtype });
            }
            let store = |entries: &Tensor<3>| {
                let [_, kv_heads, head_dim] = entries.dims();
                let dtype = self.cache.dtype.unwrap_or(entries.dtype());
                Store::zeros([kv_heads, masked.span(), head_dim], self.device, dtype)
            };
            let layer = LayerCache::Plain { keys: store(&keys), values: store(&values) };
            self.cache.layers.push(layer);
        }
        #[allow(irrefutable_let_patterns, reason = "refutable only with the fused kernels")]
        let LayerCache::Plain { keys: key_store, values: value_store } = &mut self.cache.layers[self.layers] else {
            return Err(Error::LayerChanged { layer: self.layers });
        };
        self.layers += 1;
        Ok(masked.attend(queries, (keys, key_store), (values, value_store)))
    }

    fn check(&self, queries: &Tensor<3>, keys: &Tensor<3>, values: &Tensor<3>) -> Result<()> {
        let (nodes, [_, heads, _]) = (self.positions.len(), queries.dims());
        let [kv_heads, _, head_dim] = match self.cache.layers.get(self.layers) {
            Some(layer) => layer.dims(),
            None => [keys.dims()[1], 0, keys.dims()[2]].map(|size| size.max(1)),
        };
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
