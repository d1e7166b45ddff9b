use burn::tensor::activation::softmax;
use burn::tensor::{Bool, Device, Int, Tensor, TensorData};
use decode_core::NodeTable;

use crate::cache::{SLOT_GROUP, Store};
use crate::{Error, Result};

/// The nodes that one call evaluates, and their view of the KV cache.
#[derive(Debug)]
pub struct Pass<'a> {
    device: &'a Device,
    tokens: Tensor<1, Int>,
    positions: Vec<usize>,
    slots: Tensor<1, Int>,
    /// `[nodes, span]`: true where a slot is neither the node's own nor an ancestor's.
    unseen: Tensor<2, Bool>,
    /// Each layer's keys and values.
    cache: &'a mut Vec<[Store; 2]>,
    layer: usize,
}

impl<'a> Pass<'a> {
    /// A pass over the nodes in `slots`, of which there is at least one.
    pub(crate) fn new(table: &NodeTable, slots: &[usize], cache: &'a mut Vec<[Store; 2]>, device: &'a Device) -> Self {
        Self {
            device,
            tokens: indices(slots.iter().map(|&slot| table.token(slot) as usize), device),
            positions: slots.iter().map(|&slot| table.position(slot)).collect(),
            slots: indices(slots.iter().copied(), device),
            unseen: Tensor::from_data(unseen(table, slots), device),
            cache,
            layer: 0,
        }
    }

    /// Each node's token.
    pub fn tokens(&self) -> Tensor<1, Int> {
        self.tokens.clone()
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
    pub fn attend(&mut self, queries: Tensor<3>, keys: Tensor<3>, values: Tensor<3>) -> Result<Tensor<3>> {
        self.check(&queries, &keys, &values)?;
        let ([nodes, heads, head_dim], [_, span]) = (queries.dims(), self.unseen.dims());
        let (kv_heads, dtype) = (keys.dims()[1], queries.dtype());
        let (keys, values) = (keys.detach().swap_dims(0, 1), values.detach().swap_dims(0, 1));
        if self.layer == self.cache.len() {
            self.cache.push([Store::like(&keys, span), Store::like(&values, span)]);
        }
        let [key_store, value_store] = &mut self.cache[self.layer];
        let keys = key_store.write(self.slots.clone(), keys, span).cast(dtype);
        let values = value_store.write(self.slots.clone(), values, span).cast(dtype);
        self.layer += 1;

        // The queries that share a key head are stacked, so that keys are never repeated.
        let stacked = heads / kv_heads * nodes;
        let queries = (queries / (head_dim as f32).sqrt()).swap_dims(0, 1).reshape([kv_heads, stacked, head_dim]);
        let scores = queries.matmul(keys.swap_dims(1, 2)).reshape([heads, nodes, span]);
        let unseen = self.unseen.clone().unsqueeze::<3>().expand([heads, nodes, span]);
        let weights = softmax(scores.mask_fill(unseen, f32::NEG_INFINITY), 2).reshape([kv_heads, stacked, span]);
        Ok(weights.matmul(values).reshape([heads, nodes, head_dim]).swap_dims(0, 1))
    }

    /// How many layers have attended.
    pub(crate) fn layers(&self) -> usize {
        self.layer
    }

    fn check(&self, queries: &Tensor<3>, keys: &Tensor<3>, values: &Tensor<3>) -> Result<()> {
        let (nodes, [_, heads, _]) = (self.positions.len(), queries.dims());
        let [kv_heads, _, head_dim] = match self.cache.get(self.layer) {
            Some([store, _]) => store.dims(),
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

/// The attention mask, over as many slots as it takes to reach every ancestor.
fn unseen(table: &NodeTable, slots: &[usize]) -> TensorData {
    let highest = slots.iter().flat_map(|&slot| table.ancestry(slot)).max().unwrap_or(0);
    let span = (highest + 1).next_multiple_of(SLOT_GROUP);
    let mut unseen = vec![true; slots.len() * span];
    for (row, &slot) in unseen.chunks_mut(span).zip(slots) {
        table.ancestry(slot).for_each(|seen| row[seen] = false);
    }
    TensorData::new(unseen, [slots.len(), span])
}
