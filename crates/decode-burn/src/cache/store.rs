use burn::tensor::{DType, Device, IndexingUpdateOp, Int, Tensor};

/// Slots come in multiples of this, so that a device sees few distinct shapes and compiles few kernels.
pub(crate) const SLOT_GROUP: usize = 32;

/// One layer's keys or values, as `[kv_heads, slots, head_dim]`. A node's entry is at its slot in the node table.
#[derive(Debug)]
pub(crate) struct Store(Tensor<3>);

impl Store {
    pub(crate) fn zeros(dims: [usize; 3], device: &Device, dtype: DType) -> Self {
        Self(Tensor::zeros(dims, (device, dtype)))
    }

    /// A store for entries like `entries`, which is `[kv_heads, nodes, head_dim]`.
    fn like(entries: &Tensor<3>, slots: usize) -> Self {
        let [kv_heads, _, head_dim] = entries.dims();
        Self::zeros([kv_heads, slots, head_dim], &entries.device(), entries.dtype())
    }

    pub(crate) fn dims(&self) -> [usize; 3] {
        self.0.dims()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.shape().num_elements() * self.0.dtype().size()
    }

    /// Writes `entries` at `slots`, and returns the first `span` slots, which include them.
    pub(crate) fn write(&mut self, slots: Tensor<1, Int>, entries: Tensor<3>, span: usize) -> Tensor<3> {
        let entries = entries.cast(self.0.dtype());
        let held = self.dims()[1];
        if span > held {
            // Growing by half keeps the copying in proportion to the tokens.
            let more = span.max(held + held / 2).next_multiple_of(SLOT_GROUP) - held;
            self.0.inplace(|store| Tensor::cat(vec![store, Self::like(&entries, more).0], 1));
        }
        self.0.inplace(|store| store.select_assign(1, slots, entries, IndexingUpdateOp::Assign));
        self.0.clone().narrow(1, 0, span)
    }

    /// Gives back all but the first `slots` slots.
    pub(crate) fn shrink(&mut self, slots: usize) {
        // A narrowed tensor can be a view that keeps the whole alive.
        let [kv_heads, _, head_dim] = self.dims();
        let kept = self.0.clone().narrow(1, 0, slots);
        self.0 = Self::like(&kept, slots).0.slice_assign([0..kv_heads, 0..slots, 0..head_dim], kept);
    }
}
