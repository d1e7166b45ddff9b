//! The keys and values of every held node, by slot.

use half::f16;
use half::slice::HalfFloatSliceExt;
use memmap2::MmapMut;

use crate::{CacheType, Error, memory};

/// The cache grows and shrinks by this many tokens: several panels of keys, and a few megabytes for a small model.
const PAGE_SLOTS: usize = 128;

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
    stored: CacheType,
    /// A key and a value on their way into a cache of f16.
    halves: Vec<f16>,
}

#[derive(Debug)]
struct Page {
    memory: MmapMut,
    used: usize,
}

impl Cache {
    pub(crate) fn new(heads: usize, head_dim: usize, panel: usize, stored: CacheType) -> Self {
        Self {
            pages: Vec::new(),
            heads,
            panel,
            dimensions: head_dim.next_multiple_of(panel),
            stored,
            halves: Vec::new(),
        }
    }

    pub(crate) fn stored(&self) -> CacheType {
        self.stored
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

    /// The slots of the pages that fit in `bytes`, or of one page. As the lowest free slot is used first, a cache that
    /// holds no more nodes than this takes no more pages.
    pub(crate) fn slots_within(&self, bytes: usize) -> usize {
        (bytes / self.page_bytes().max(1)).max(1).saturating_mul(PAGE_SLOTS)
    }

    /// Makes room for `slots`, and counts them as used unless that fails.
    pub(crate) fn occupy(&mut self, slots: &[usize]) -> Result<(), Error> {
        while slots.iter().any(|slot| slot / PAGE_SLOTS >= self.pages.len()) {
            let memory = memory::allocate(self.page_bytes())?;
            self.pages.push(Page { memory, used: 0 });
        }
        for slot in slots {
            self.pages[slot / PAGE_SLOTS].used += 1;
        }
        Ok(())
    }

    /// Frees unused pages at the end but one, since a draft on a page's edge comes and goes with every step.
    pub(crate) fn release(&mut self, slots: &[usize]) {
        for slot in slots {
            self.pages[slot / PAGE_SLOTS].used -= 1;
        }
        let in_use = self.pages.iter().rposition(|page| page.used > 0).map_or(0, |last| last + 1);
        self.pages.truncate(in_use + 1);
    }

    pub(crate) fn store(&mut self, head: usize, slot: usize, key: &[f32], value: &[f32]) {
        let starts = (self.key_panel_at(head, slot) + slot % self.panel, self.values_at(head, slot, 0));
        let page = &mut self.pages[slot / PAGE_SLOTS].memory;
        match self.stored {
            CacheType::F32 => scatter(bytemuck::cast_slice_mut(page), self.panel, starts, key, value),
            CacheType::F16 => {
                self.halves.resize(key.len() + value.len(), f16::ZERO);
                let (key_halves, value_halves) = self.halves.split_at_mut(key.len());
                let (key, value) = (narrow(key, key_halves), narrow(value, value_halves));
                scatter(bytemuck::cast_slice_mut(page), self.panel, starts, key, value);
            }
        }
    }

    /// The panel of keys that holds `slot`.
    pub(crate) fn keys(&self, head: usize, slot: usize) -> &[u8] {
        self.numbers(slot, self.key_panel_at(head, slot), self.dimensions * self.panel)
    }

    /// One panel of columns of the values of `count` slots from `slot` on, which must not cross a panel of keys.
    pub(crate) fn values(&self, head: usize, slot: usize, count: usize, part: usize) -> &[u8] {
        self.numbers(slot, self.values_at(head, slot, part), count * self.panel)
    }

    fn numbers(&self, slot: usize, start: usize, len: usize) -> &[u8] {
        &self.pages[slot / PAGE_SLOTS].memory[start * self.stored.size()..][..len * self.stored.size()]
    }

    fn page_bytes(&self) -> usize {
        self.keys_at(self.heads) * self.stored.size()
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

/// Writes a key and a value into a page, from where their first numbers go.
fn scatter<T: Copy>(page: &mut [T], panel: usize, (keys, values): (usize, usize), key: &[T], value: &[T]) {
    for (stored, &key) in page[keys..].iter_mut().step_by(panel).zip(key) {
        *stored = key;
    }
    for (part, value) in value.chunks(panel).enumerate() {
        page[values + part * PAGE_SLOTS * panel..][..value.len()].copy_from_slice(value);
    }
}

/// The bits of `numbers` as f16. One past its range becomes the largest f16, since infinity would make the row NaN.
fn narrow<'a>(numbers: &[f32], halves: &'a mut [f16]) -> &'a [u16] {
    halves.convert_from_f32_slice(numbers);
    let bits = halves.reinterpret_cast_mut();
    for bits in bits.iter_mut() {
        *bits -= u16::from(f16::from_bits(*bits).is_infinite());
    }
    bits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_past_the_range_of_f16_is_clamped_and_nan_is_kept() {
        let mut halves = [f16::ZERO; 4];
        narrow(&[1e9, -1e9, 1.5, f32::NAN], &mut halves);
        assert_eq!(halves[..3], [f16::MAX, f16::MIN, f16::from_f32(1.5)]);
        assert!(halves[3].is_nan());
    }
}
