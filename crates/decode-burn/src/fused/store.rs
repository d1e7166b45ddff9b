use burn::tensor::DType;
use burn_cubecl::cubecl::server::Handle;

use super::gpu::Gpu;
use super::kernels::numbers::Format;
use super::kernels::rows::copy;
use super::workspace::Workspace;
use crate::cache::LayerCache;
use crate::{Error, Pass, Result};

const WHAT: &str = "one layer of the KV cache";
/// Growing drops the recordings of the layers, so a store starts large enough for a short answer.
const FEWEST_SLOTS: usize = 256;

/// One layer's keys and values, as `[slots, 2, kv_heads, head_dim]`, with each head padded with zeros to whole quads.
#[derive(Debug)]
pub(crate) struct Store {
    gpu: Gpu,
    entries: Handle,
    slots: usize,
    layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Layout {
    kv_heads: usize,
    head_dim: usize,
    format: Format,
}

impl Layout {
    fn slot_bytes(self) -> usize {
        2 * self.kv_heads * self.head_dim.next_multiple_of(4) * self.format.size()
    }

    /// The slots to hold when `needed` are in use and `wanted` would leave room to grow.
    fn slots(self, gpu: &Gpu, needed: usize, wanted: usize) -> usize {
        wanted.min(gpu.largest_buffer() / self.slot_bytes()).max(needed)
    }
}

impl Store {
    /// A store with at least `slots` slots, for a model that holds at most `capacity` nodes.
    fn new(gpu: &Gpu, layout: Layout, slots: usize, capacity: usize) -> Result<Self> {
        let slots = layout.slots(gpu, slots, slots.next_multiple_of(FEWEST_SLOTS).min(capacity));
        Ok(Self { gpu: gpu.clone(), entries: gpu.reserve(WHAT, slots * layout.slot_bytes())?, slots, layout })
    }

    /// Makes room for `slots` slots, which is more than it has. After an error it is unchanged.
    fn grow(&mut self, slots: usize, capacity: usize) -> Result<()> {
        // Growing by half keeps the copying in proportion to the tokens.
        let wanted = slots.max(self.slots + self.slots / 2).next_multiple_of(FEWEST_SLOTS);
        self.resize(self.layout.slots(&self.gpu, slots, wanted.min(capacity)))
    }

    /// Gives back slots past the first `slots`. It stays as it is if there is no room for the smaller copy.
    pub(crate) fn shrink(&mut self, slots: usize) {
        let slots = slots.next_multiple_of(FEWEST_SLOTS);
        if slots < self.slots {
            self.resize(slots).ok();
        }
    }

    fn resize(&mut self, slots: usize) -> Result<()> {
        let Self { gpu, entries, layout, .. } = &*self;
        let kept_words = slots.min(self.slots) * layout.slot_bytes() / 4;
        self.entries = gpu.on_stream(|| {
            let resized = gpu.reserve(WHAT, slots * layout.slot_bytes())?;
            copy(gpu.client(), entries, &resized, kept_words);
            Ok::<_, Error>(resized)
        })?;
        self.slots = slots;
        Ok(())
    }

    pub(super) fn entries(&self) -> &Handle {
        &self.entries
    }

    pub(crate) fn slots(&self) -> usize {
        self.slots
    }

    pub(crate) fn bytes(&self) -> usize {
        self.slots * self.layout.slot_bytes()
    }

    pub(crate) fn kv_heads(&self) -> usize {
        self.layout.kv_heads
    }

    pub(crate) fn head_dim(&self) -> usize {
        self.layout.head_dim
    }

    pub(super) fn head_quads(&self) -> usize {
        self.layout.head_dim.div_ceil(4)
    }

    pub(super) fn format(&self) -> Format {
        self.layout.format
    }
}

/// The keys of some layers that attend one after another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Keys {
    pub(super) layers: usize,
    pub(super) kv_heads: usize,
    pub(super) head_dim: usize,
    pub(super) dtype: DType,
}

/// The stores of a pass's next layers, with room for `span` slots, and the workspace whose recordings name them.
pub(super) fn next_stores<'p>(
    pass: &'p mut Pass<'_>,
    gpu: &Gpu,
    keys: Keys,
    span: usize,
) -> Result<(Vec<&'p Store>, &'p mut Workspace)> {
    let (cache, capacity) = (&mut *pass.cache, pass.table.limits().capacity);
    let format = if cache.dtype.unwrap_or(keys.dtype) == DType::F16 { Format::F16 } else { Format::F32 };
    let layout = Layout { kv_heads: keys.kv_heads, head_dim: keys.head_dim, format };
    let (first, end) = (pass.layers, pass.layers + keys.layers);
    while cache.layers.len() < end {
        cache.layers.push(LayerCache::Fused(Store::new(gpu, layout, span, capacity)?));
    }
    let mut stores = Vec::with_capacity(keys.layers);
    for (layer, cached) in (first..end).zip(&mut cache.layers[first..]) {
        let store = match cached {
            LayerCache::Fused(store) if store.layout == layout => store,
            _ => return Err(Error::LayerChanged { layer }),
        };
        if store.slots < span {
            cache.workspace.forget_recordings();
            store.grow(span, capacity)?;
        }
        stores.push(&*store);
    }
    pass.layers = end;
    Ok((stores, &mut cache.workspace))
}
