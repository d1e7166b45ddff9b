//! The KV cache, with a store for each layer that has attended.

mod store;

use burn::tensor::{DType, Device};

pub(crate) use self::store::{SLOT_GROUP, Store};
#[cfg(feature = "wgpu")]
use crate::fused;

#[derive(Debug)]
pub(crate) struct Cache {
    pub(crate) layers: Vec<LayerCache>,
    /// `None` keeps keys and values as they come.
    pub(crate) dtype: Option<DType>,
    /// `None` unless the device can run the fused kernels.
    #[cfg(feature = "wgpu")]
    pub(crate) gpu: Option<fused::Gpu>,
    #[cfg(feature = "wgpu")]
    pub(crate) workspace: fused::Workspace,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is only one for each layer")]
pub(crate) enum LayerCache {
    Plain {
        keys: Store,
        values: Store,
    },
    #[cfg(feature = "wgpu")]
    Fused(fused::Store),
}

impl Cache {
    #[cfg_attr(not(feature = "wgpu"), allow(unused_variables))]
    pub(crate) fn new(device: &Device) -> Self {
        Self {
            layers: Vec::new(),
            dtype: None,
            #[cfg(feature = "wgpu")]
            gpu: fused::Gpu::new(device).inspect(fused::Gpu::compile_rare_kernels),
            #[cfg(feature = "wgpu")]
            workspace: fused::Workspace::default(),
        }
    }

    /// Whether its device can run the fused kernels.
    pub(crate) fn is_fused(&self) -> bool {
        #[cfg(feature = "wgpu")]
        return self.gpu.is_some();
        #[cfg(not(feature = "wgpu"))]
        false
    }

    pub(crate) fn bytes(&self) -> usize {
        self.layers.iter().map(LayerCache::bytes).sum()
    }

    /// The slots that the first layer has room for.
    pub(crate) fn slots(&self) -> usize {
        self.layers.first().map_or(0, |layer| layer.dims()[1])
    }

    /// Drops all but the first `layers` layers.
    pub(crate) fn truncate(&mut self, layers: usize) {
        self.release(|held| held.truncate(layers));
    }

    /// Gives back the memory past the first `slots` slots.
    pub(crate) fn shrink(&mut self, slots: usize) {
        self.release(|layers| layers.iter_mut().for_each(|layer| layer.shrink(slots)));
    }

    fn release(&mut self, release: impl FnOnce(&mut Vec<LayerCache>)) {
        #[cfg(feature = "wgpu")]
        let before = self.bytes();
        release(&mut self.layers);
        #[cfg(feature = "wgpu")]
        if self.bytes() != before {
            self.workspace.forget_recordings();
        }
    }
}

impl LayerCache {
    /// `[kv_heads, slots, head_dim]`.
    pub(crate) fn dims(&self) -> [usize; 3] {
        match self {
            Self::Plain { keys, .. } => keys.dims(),
            #[cfg(feature = "wgpu")]
            Self::Fused(store) => [store.kv_heads(), store.slots(), store.head_dim()],
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Plain { keys, values } => keys.bytes() + values.bytes(),
            #[cfg(feature = "wgpu")]
            Self::Fused(store) => store.bytes(),
        }
    }

    fn shrink(&mut self, slots: usize) {
        match self {
            Self::Plain { keys, values } => {
                keys.shrink(slots);
                values.shrink(slots);
            }
            #[cfg(feature = "wgpu")]
            Self::Fused(store) => store.shrink(slots),
        }
    }
}
