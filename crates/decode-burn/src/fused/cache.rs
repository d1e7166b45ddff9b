//! All that the fused kernels keep from one call to the next.

use burn::tensor::DType;
use decode_core::kept::{Kept, Newcomer};
use decode_core::{Node, NodeTable};

use super::call::Call;
use super::gpu::Gpu;
use super::kernels::call::{Extent, Pool};
use super::kernels::numbers::Format;
use super::places::{FreeList, Reach};
use super::store::{Layout, Store};
use super::workspace::Workspace;
use crate::{Error, Result};

/// The nodes of a pass, which the table holds in `slots`. There is at least one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Nodes<'a> {
    pub(crate) table: &'a NodeTable,
    pub(crate) nodes: &'a [Node],
    pub(crate) slots: &'a [usize],
}

#[derive(Debug)]
pub(crate) struct Cache {
    gpu: Gpu,
    /// In the order in which a pass uses them.
    stores: Vec<Store>,
    /// How many of them the pass under way has used.
    used: usize,
    workspace: Workspace,
    /// The places of a model that cannot go on from every node, once it has been called.
    kept: Option<(Reach, Kept<FreeList>)>,
    has_admitted: bool,
}

impl Cache {
    pub(crate) fn new(gpu: Gpu) -> Self {
        gpu.compile_rare_kernels();
        Self { gpu, stores: Vec::new(), used: 0, workspace: Workspace::default(), kept: None, has_admitted: false }
    }

    pub(crate) fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub(crate) fn bytes(&self) -> usize {
        self.stores.iter().map(Store::bytes).sum()
    }

    /// The slots that it has room for.
    pub(crate) fn slots(&self) -> usize {
        self.stores.iter().find(|store| store.layout().pool == Pool::Slots).map_or(0, Store::rows)
    }

    pub(crate) fn stores(&self) -> usize {
        self.stores.len()
    }

    pub(crate) fn used(&self) -> usize {
        self.used
    }

    /// The heads and their width in the store that the pass would use next, if there is one.
    pub(crate) fn next_heads(&self) -> Option<[usize; 2]> {
        self.stores.get(self.used)?.entries().map(|entries| [entries.kv_heads, entries.head_dim])
    }

    pub(crate) fn begin_pass(&mut self) {
        (self.used, self.has_admitted) = (0, false);
    }

    /// Whether the last pass has changed what is kept of earlier nodes, so that it cannot be taken back.
    pub(crate) fn has_admitted(&self) -> bool {
        self.has_admitted
    }

    /// Gives `nodes` their places in a model of this `reach`, and adds those to their `call`.
    pub(super) fn admit(&mut self, reach: Reach, nodes: Nodes<'_>, call: &mut Call<'_>) -> Result<()> {
        let Nodes { table, nodes, slots } = nodes;
        if reach == Reach::default() {
            return Ok(());
        }
        let is_fresh = table.len() == nodes.len();
        if self.kept.is_none() && is_fresh {
            // An anchor costs as much as an ended sequence.
            self.kept = Some((reach, reach.pools(table.limits().remembered)));
        }
        let Some((_, kept)) = self.kept.as_mut().filter(|(held, _)| *held == reach && !self.has_admitted) else {
            return Err(Error::LayerChanged { layer: self.used });
        };
        self.has_admitted = true;
        let Ok(walk) = kept.admit(table, &Newcomer::of_call(table, nodes, slots, nodes.len()));
        call.add_places(kept, &walk);
        kept.finish_pass(table);
        Ok(())
    }

    /// The pass's next stores, with room for a call, and the workspace whose recordings name them.
    pub(super) fn next_stores(
        &mut self,
        layouts: &[Layout],
        dtype: DType,
        extent: &Extent,
        capacity: usize,
    ) -> Result<(&[Store], &mut Workspace)> {
        let format = if dtype == DType::F16 { Format::F16 } else { Format::F32 };
        let first = self.used;
        for (layer, &layout) in (first..).zip(layouts) {
            let rows = extent.span(layout.pool);
            match self.stores.get_mut(layer) {
                None => self.stores.push(Store::new(&self.gpu, layout, format, rows, capacity)?),
                Some(store) if (store.layout(), store.format()) != (layout, format) => {
                    return Err(Error::LayerChanged { layer });
                }
                Some(store) if store.rows() < rows => {
                    self.workspace.forget_recordings();
                    store.grow(&self.gpu, rows, capacity)?;
                }
                Some(_) => (),
            }
        }
        self.used += layouts.len();
        Ok((&self.stores[first..self.used], &mut self.workspace))
    }

    /// The nearest node at or before `slot` from which a call can go on.
    pub(crate) fn resume_point(&self, table: &NodeTable, slot: usize) -> Option<usize> {
        self.kept.as_ref().map_or(Some(slot), |(_, kept)| kept.resume_point(table, slot))
    }

    /// A node that one of those in `slots` has as a parent, and from which a call cannot go on.
    pub(crate) fn unresumable_parent(&mut self, table: &NodeTable, slots: &[usize]) -> Option<usize> {
        self.kept.as_mut()?.1.unresumable_parent(table, slots)
    }

    /// Keeps only what it takes to go on from `tips` and from the anchors, once the table has dropped the rest.
    pub(crate) fn retain(&mut self, table: &NodeTable, tips: &[usize]) {
        let Some((_, kept)) = &mut self.kept else { return };
        // The freed slots matter only to a pool for full attention, whose places here are the slots themselves.
        let Ok(()) = kept.retain(table, tips, &[]);
        let spans: Vec<_> = FreeList::each_of(kept).map(|(pool, places)| (pool, places.span())).collect();
        spans.into_iter().for_each(|(pool, span)| self.shrink_pool(pool, span));
    }

    /// Gives back the memory past the first `slots` slots.
    pub(crate) fn shrink(&mut self, slots: usize) {
        self.shrink_pool(Pool::Slots, slots);
    }

    fn shrink_pool(&mut self, pool: Pool, rows: usize) {
        for store in self.stores.iter_mut().filter(|store| store.layout().pool == pool) {
            if self.gpu.on_stream(|| store.shrink(&self.gpu, rows)) {
                self.workspace.forget_recordings();
            }
        }
    }

    /// Drops all but the first `stores` stores.
    pub(crate) fn truncate(&mut self, stores: usize) {
        if stores < self.stores.len() {
            self.workspace.forget_recordings();
            self.stores.truncate(stores);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.truncate(0);
        self.kept = None;
    }
}
