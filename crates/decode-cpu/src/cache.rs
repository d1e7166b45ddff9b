//! The keys and values of every held node, by slot.

use memmap2::MmapMut;

use crate::{Error, memory};

const PAGE_SLOTS: usize = 128;

/// Lines that a kernel reads, and how many bytes past each line it should ask for what it will read next.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span<'a> {
    pub(crate) lines: &'a [[f32; 16]],
    pub(crate) ahead: usize,
}

/// A page holds, for each layer and head, the keys as `[slot / panel][dimension][slot % panel]` and then the values
/// as `[dimension / panel][slot][dimension % panel]`. Dimensions past the head's size stay zero.
#[derive(Debug)]
pub(crate) struct Cache {
    pages: Vec<Page>,
    /// The heads of all layers together.
    heads: usize,
    panel: usize,
    /// The head size, rounded up to whole panels.
    dimensions: usize,
}

#[derive(Debug)]
struct Page {
    memory: MmapMut,
    used: usize,
}

impl Cache {
    pub(crate) fn new(heads: usize, head_dim: usize, panel: usize) -> Self {
        Self { pages: Vec::new(), heads, panel, dimensions: head_dim.next_multiple_of(panel) }
    }

    pub(crate) fn panel(&self) -> usize {
        self.panel
    }

    pub(crate) fn dimensions(&self) -> usize {
        self.dimensions
    }

    pub(crate) fn bytes(&self) -> usize {
        self.pages.iter().map(|page| page.memory.len()).sum()
    }

    /// Makes room for `slots`, and counts them as used unless that fails.
    pub(crate) fn occupy(&mut self, slots: &[usize]) -> Result<(), Error> {
        while slots.iter().any(|slot| slot / PAGE_SLOTS >= self.pages.len()) {
            let memory = memory::allocate(self.keys_at(self.heads) * size_of::<f32>())?;
            self.pages.push(Page { memory, used: 0 });
        }
        slots.iter().for_each(|slot| self.pages[slot / PAGE_SLOTS].used += 1);
        Ok(())
    }

    /// Frees unused pages at the end but one, since a draft on a page's edge comes and goes with every step.
    pub(crate) fn release(&mut self, slots: &[usize]) {
        slots.iter().for_each(|slot| self.pages[slot / PAGE_SLOTS].used -= 1);
        let in_use = self.pages.iter().rposition(|page| page.used > 0).map_or(0, |last| last + 1);
        self.pages.truncate(in_use + 1);
    }

    pub(crate) fn store(&mut self, head: usize, slot: usize, key: &[f32], value: &[f32]) {
        let (keys, values) = (self.key_panel_at(head, slot) + slot % self.panel, self.values_at(head, slot, 0));
        let page: &mut [f32] = bytemuck::cast_slice_mut(&mut self.pages[slot / PAGE_SLOTS].memory);
        page[keys..].iter_mut().step_by(self.panel).zip(key).for_each(|(stored, &key)| *stored = key);
        for (part, value) in value.chunks(self.panel).enumerate() {
            page[values + part * PAGE_SLOTS * self.panel..][..value.len()].copy_from_slice(value);
        }
    }

    /// The panel of keys that holds `slot`.
    pub(crate) fn keys(&self, head: usize, slot: usize) -> &[[f32; 16]] {
        self.lines(slot, self.key_panel_at(head, slot), self.dimensions * self.panel)
    }

    /// One panel of columns of the values of `count` slots from `slot` on, which must not cross a panel of keys.
    pub(crate) fn values(&self, head: usize, slot: usize, count: usize, part: usize) -> &[[f32; 16]] {
        self.lines(slot, self.values_at(head, slot, part), count * self.panel)
    }

    fn lines(&self, slot: usize, start: usize, len: usize) -> &[[f32; 16]] {
        &bytemuck::cast_slice(&self.pages[slot / PAGE_SLOTS].memory)[start / 16..][..len / 16]
    }

    fn keys_at(&self, head: usize) -> usize {
        head * 2 * PAGE_SLOTS * self.dimensions
    }

    fn key_panel_at(&self, head: usize, slot: usize) -> usize {
        self.keys_at(head) + ((slot % PAGE_SLOTS) & !(self.panel - 1)) * self.dimensions
    }

    fn values_at(&self, head: usize, slot: usize, part: usize) -> usize {
        self.keys_at(head) + PAGE_SLOTS * self.dimensions + (part * PAGE_SLOTS + slot % PAGE_SLOTS) * self.panel
    }
}
