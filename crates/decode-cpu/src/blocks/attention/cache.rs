//! Where one block's keys and values lie in the pages of a pool.

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::CacheType;
use crate::kept::{PAGE_PLACES, Pool, number_bytes};

/// A block's share of each page. For each head it holds the keys as `[place / panel][dimension][place % panel]`, and
/// then the values as `[dimension / panel][place][dimension % panel]`. Dimensions past the head's size stay zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shelf {
    /// Its first number.
    start: usize,
    pub(super) panel: usize,
    /// The head size, rounded up to whole panels.
    pub(super) dimensions: usize,
}

impl Shelf {
    /// Takes the room after the numbers that each node of a pool has `taken`, and counts it.
    pub(super) fn reserve(taken: &mut usize, heads: usize, head_dim: usize, panel: usize) -> Self {
        let shelf = Self { start: *taken * PAGE_PLACES, panel, dimensions: head_dim.next_multiple_of(panel) };
        *taken += 2 * heads * shelf.dimensions;
        shelf
    }

    fn keys_at(self, head: usize) -> usize {
        self.start + head * 2 * PAGE_PLACES * self.dimensions
    }

    fn key_panel_at(self, head: usize, place: usize) -> usize {
        self.keys_at(head) + ((place % PAGE_PLACES) & !(self.panel - 1)) * self.dimensions
    }

    fn values_at(self, head: usize, place: usize, part: usize) -> usize {
        self.keys_at(head) + PAGE_PLACES * self.dimensions + (part * PAGE_PLACES + place % PAGE_PLACES) * self.panel
    }
}

/// One block's keys and values.
pub(super) struct Cache<'a> {
    pub(super) pool: &'a mut Pool,
    pub(super) shelf: Shelf,
    pub(super) stored: CacheType,
}

impl Cache<'_> {
    /// `halves` is room for the key and the value on their way into a cache of f16.
    pub(super) fn store(&mut self, head: usize, place: usize, (key, value): (&[f32], &[f32]), halves: &mut Vec<f16>) {
        let panel = self.shelf.panel;
        let starts = (self.shelf.key_panel_at(head, place) + place % panel, self.shelf.values_at(head, place, 0));
        let page = self.pool.page_mut(place / PAGE_PLACES);
        match self.stored {
            CacheType::F32 => scatter(bytemuck::cast_slice_mut(page), panel, starts, key, value),
            CacheType::F16 => {
                halves.resize(key.len() + value.len(), f16::ZERO);
                let (key_halves, value_halves) = halves.split_at_mut(key.len());
                let (key, value) = (narrow(key, key_halves), narrow(value, value_halves));
                scatter(bytemuck::cast_slice_mut(page), panel, starts, key, value);
            }
        }
    }

    /// The panel of keys that holds `place`.
    pub(super) fn keys(&self, head: usize, place: usize) -> &[u8] {
        self.numbers(place, self.shelf.key_panel_at(head, place), self.shelf.dimensions * self.shelf.panel)
    }

    /// One panel of columns of the values of `count` places from `place` on, which must not cross a panel of keys.
    pub(super) fn values(&self, head: usize, place: usize, count: usize, part: usize) -> &[u8] {
        self.numbers(place, self.shelf.values_at(head, place, part), count * self.shelf.panel)
    }

    fn numbers(&self, place: usize, start: usize, len: usize) -> &[u8] {
        let size = number_bytes(self.stored);
        &self.pool.page(place / PAGE_PLACES)[start * size..][..len * size]
    }
}

/// Writes a key and a value into a page, from where their first numbers go.
fn scatter<T: Copy>(page: &mut [T], panel: usize, (keys, values): (usize, usize), key: &[T], value: &[T]) {
    for (stored, &key) in page[keys..].iter_mut().step_by(panel).zip(key) {
        *stored = key;
    }
    for (part, value) in value.chunks(panel).enumerate() {
        page[values + part * PAGE_PLACES * panel..][..value.len()].copy_from_slice(value);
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
