//! Attention in Burn's own operations: every node looks at every slot, and a mask hides all but its ancestors.

use burn::tensor::activation::softmax;
use burn::tensor::{Bool, Device, Int, Tensor, TensorData};
use decode_core::NodeTable;

use crate::cache::{SLOT_GROUP, Store};
use crate::pass::indices;

/// What the layers of one pass share.
#[derive(Debug)]
pub(crate) struct MaskedAttention {
    slots: Tensor<1, Int>,
    /// `[nodes, span]`: true where a slot is neither the node's own nor an ancestor's.
    unseen: Tensor<2, Bool>,
}

impl MaskedAttention {
    pub(crate) fn new(table: &NodeTable, slots: &[usize], device: &Device) -> Self {
        Self { slots: indices(slots.iter().copied(), device), unseen: Tensor::from_data(unseen(table, slots), device) }
    }

    /// As many slots as it takes to reach every ancestor.
    pub(crate) fn span(&self) -> usize {
        self.unseen.dims()[1]
    }

    /// Takes the keys and the values of a layer, each with its store.
    pub(crate) fn attend(
        &self,
        queries: Tensor<3>,
        keys: (Tensor<3>, &mut Store),
        values: (Tensor<3>, &mut Store),
    ) -> Tensor<3> {
        let ([nodes, heads, head_dim], span) = (queries.dims(), self.span());
        let [keys, values] = [keys, values].map(|(entries, store)| {
            store.write(self.slots.clone(), entries.detach().swap_dims(0, 1), span).cast(queries.dtype())
        });

        // The queries that share a key head are stacked, so that keys are never repeated.
        let kv_heads = keys.dims()[0];
        let stacked = heads / kv_heads * nodes;
        let queries = (queries / (head_dim as f32).sqrt()).swap_dims(0, 1).reshape([kv_heads, stacked, head_dim]);
        let scores = queries.matmul(keys.swap_dims(1, 2)).reshape([heads, nodes, span]);
        let unseen = self.unseen.clone().unsqueeze::<3>().expand([heads, nodes, span]);
        let weights = softmax(scores.mask_fill(unseen, f32::NEG_INFINITY), 2).reshape([kv_heads, stacked, span]);
        weights.matmul(values).reshape([heads, nodes, head_dim]).swap_dims(0, 1)
    }
}

fn unseen(table: &NodeTable, slots: &[usize]) -> TensorData {
    let highest = slots.iter().flat_map(|&slot| table.ancestry(slot)).max().unwrap_or(0);
    let span = (highest + 1).next_multiple_of(SLOT_GROUP);
    let mut unseen = vec![true; slots.len() * span];
    for (row, &slot) in unseen.chunks_mut(span).zip(slots) {
        table.ancestry(slot).for_each(|seen| row[seen] = false);
    }
    TensorData::new(unseen, [slots.len(), span])
}
