//! The KV cache, with stores for each layer that has attended.

mod store;

use burn::tensor::{DType, Device};
use decode_core::NodeTable;

pub(crate) use self::store::{SLOT_GROUP, Store};
#[cfg(feature = "wgpu")]
use crate::fused;

#[derive(Debug)]
pub(crate) struct Cache {
    /// The layers that attend in Burn's own operations.
    pub(crate) plain: Vec<PlainLayer>,
    /// `None` unless the device can run the fused kernels.
    #[cfg(feature = "wgpu")]
    pub(crate) fused: Option<fused::Cache>,
    /// `None` keeps keys and values as they come.
    pub(crate) dtype: Option<DType>,
}

#[derive(Debug)]
pub(crate) struct PlainLayer {
    pub(crate) keys: Store,
    pub(crate) values: Store,
}

/// A number of layers of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Layers {
    pub(crate) plain: usize,
    pub(crate) fused: usize,
}

impl Layers {
    pub(crate) fn all(self) -> usize {
        self.plain + self.fused
    }
}

/// Asks the cache of the fused kernels, or gives the answer for a device or a build that has none.
macro_rules! ask_fused {
    ($cache:expr, |$fused:ident| $answer:expr, $otherwise:expr) => {{
        #[cfg(feature = "wgpu")]
        let answer = $cache.map(|$fused| $answer);
        #[cfg(not(feature = "wgpu"))]
        let answer = None;
        answer.unwrap_or($otherwise)
    }};
}

#[cfg_attr(not(feature = "wgpu"), allow(unused_variables, clippy::unnecessary_literal_unwrap))]
impl Cache {
    pub(crate) fn new(device: &Device) -> Self {
        Self {
            plain: Vec::new(),
            #[cfg(feature = "wgpu")]
            fused: fused::Gpu::new(device).map(fused::Cache::new),
            dtype: None,
        }
    }

    /// Whether its device can run the fused kernels.
    pub(crate) fn is_fused(&self) -> bool {
        ask_fused!(self.fused.as_ref(), |_fused| true, false)
    }

    pub(crate) fn bytes(&self) -> usize {
        let plain: usize = self.plain.iter().map(|layer| layer.keys.bytes() + layer.values.bytes()).sum();
        plain + ask_fused!(self.fused.as_ref(), |fused| fused.bytes(), 0)
    }

    /// The slots that it has room for.
    pub(crate) fn slots(&self) -> usize {
        let plain = self.plain.first().map_or(0, |layer| layer.keys.dims()[1]);
        plain.max(ask_fused!(self.fused.as_ref(), |fused| fused.slots(), 0))
    }

    pub(crate) fn layers(&self) -> Layers {
        Layers { plain: self.plain.len(), fused: ask_fused!(self.fused.as_ref(), |fused| fused.stores(), 0) }
    }

    pub(crate) fn begin_pass(&mut self) {
        ask_fused!(self.fused.as_mut(), |fused| fused.begin_pass(), ());
    }

    /// How many fused layers the pass under way has been through.
    pub(crate) fn fused_so_far(&self) -> usize {
        ask_fused!(self.fused.as_ref(), |fused| fused.used(), 0)
    }

    /// Whether the last pass has written only to the slots of its own nodes.
    pub(crate) fn can_undo_pass(&self) -> bool {
        ask_fused!(self.fused.as_ref(), |fused| !fused.has_admitted(), true)
    }

    /// The nearest node at or before `slot` from which a call can go on.
    pub(crate) fn resume_point(&self, table: &NodeTable, slot: usize) -> Option<usize> {
        ask_fused!(self.fused.as_ref(), |fused| fused.resume_point(table, slot), Some(slot))
    }

    /// A node that one of those in `slots` has as a parent, and from which a call cannot go on.
    pub(crate) fn unresumable_parent(&mut self, table: &NodeTable, slots: &[usize]) -> Option<usize> {
        ask_fused!(self.fused.as_mut(), |fused| fused.unresumable_parent(table, slots), None)
    }

    /// Lets go of the windows and states that neither `tips` nor anchors need.
    pub(crate) fn retain(&mut self, table: &NodeTable, tips: &[usize]) {
        ask_fused!(self.fused.as_mut(), |fused| fused.retain(table, tips), ());
    }

    /// Gives back the memory past the first `slots` slots.
    pub(crate) fn shrink(&mut self, slots: usize) {
        let stores = self.plain.iter_mut().flat_map(|layer| [&mut layer.keys, &mut layer.values]);
        stores.filter(|store| store.dims()[1] > slots).for_each(|store| store.shrink(slots));
        ask_fused!(self.fused.as_mut(), |fused| fused.shrink(slots), ());
    }

    /// Drops all but the first `layers`.
    pub(crate) fn truncate(&mut self, layers: Layers) {
        self.plain.truncate(layers.plain);
        ask_fused!(self.fused.as_mut(), |fused| fused.truncate(layers.fused), ());
    }

    pub(crate) fn clear(&mut self) {
        self.plain.clear();
        ask_fused!(self.fused.as_mut(), |fused| fused.clear(), ());
    }
}
