//! Rounds keys and values to the cache's type, and writes them into its pages.

use fearless_simd::Level;
use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use super::cache::{Shelf, Side};
use crate::CacheType;
use crate::kept::{PAGE_PLACES, Pool};
use crate::kernels::attention::{BLOCK, KEY_PEAK, VALUE_PEAK, round_to_bytes, round_to_shorts};

pub(super) struct Store {
    level: Level,
    shelf: Shelf,
    stored: CacheType,
    /// One vector, before and after it is rounded.
    vector: Vec<f32>,
    rounded: Vec<i16>,
    multipliers: Vec<u16>,
}

impl Store {
    pub(super) fn new(level: Level, shelf: Shelf, stored: CacheType) -> Self {
        let len = shelf.dimensions;
        Self { level, shelf, stored, vector: vec![0.0; len], rounded: vec![0; len], multipliers: vec![0; len / BLOCK] }
    }

    /// Stores the key or the value of one head at `place`. `fill` writes it, and leaves its padding alone.
    pub(super) fn write(
        &mut self,
        pool: &mut Pool,
        (side, head, place): (Side, usize, usize),
        fill: impl FnOnce(&mut [f32]),
    ) {
        let Self { level, shelf, stored, vector, rounded, multipliers } = self;
        fill(vector);
        let (page, sheet) = (pool.page_mut(place / PAGE_PLACES), shelf.sheet(*stored, side, head));
        let spot = Spot { side, panel: shelf.panel, place: place % PAGE_PLACES };
        let (numbers, peak) = (&mut page[sheet.numbers], if side == Side::Keys { KEY_PEAK } else { VALUE_PEAK });
        let scale = match stored {
            CacheType::F32 => return spot.scatter::<_, 1>(vector, numbers),
            CacheType::F16 => return spot.scatter::<_, 1>(narrow(vector, bytemuck::cast_slice_mut(rounded)), numbers),
            CacheType::I16 => {
                let scale = round_to_shorts(*level, vector, peak, rounded);
                spot.scatter::<_, 2>(rounded, numbers);
                scale
            }
            CacheType::Q8_0 => {
                let bytes = &mut bytemuck::cast_slice_mut(rounded)[..vector.len()];
                let scale = round_to_bytes(*level, vector, peak, (bytes, multipliers));
                spot.scatter::<_, 2>(bytes, numbers);
                spot.scatter_multipliers(multipliers, &mut page[sheet.multipliers]);
                scale
            }
        };
        bytemuck::cast_slice_mut(&mut page[sheet.scales])[spot.place] = scale;
    }
}

/// One place of a [`Sheet`](super::cache::Sheet).
#[derive(Clone, Copy)]
struct Spot {
    side: Side,
    panel: usize,
    place: usize,
}

impl Spot {
    /// `N` numbers make a word.
    fn scatter<T: bytemuck::Pod, const N: usize>(self, vector: &[T], numbers: &mut [u8]) {
        let words = bytemuck::cast_slice_mut::<_, T>(numbers).as_chunks_mut::<N>().0;
        if self.side == Side::Keys {
            return self.scatter_across_panel(vector.as_chunks().0, words);
        }
        for (part, columns) in vector.chunks(self.panel).enumerate() {
            let words = &mut words[(part * PAGE_PLACES + self.place) / N * self.panel..];
            for (word, &number) in words.iter_mut().zip(columns) {
                word[self.place % N] = number;
            }
        }
    }

    fn scatter_multipliers(self, multipliers: &[u16], stored: &mut [u8]) {
        let stored = bytemuck::cast_slice_mut(stored);
        match self.side {
            Side::Keys => self.scatter_across_panel(multipliers, stored),
            Side::Values => copy_spaced(multipliers, &mut stored[self.place..], PAGE_PLACES),
        }
    }

    /// `stored` is `[place / panel][item][place % panel]`.
    fn scatter_across_panel<T: Copy>(self, items: &[T], stored: &mut [T]) {
        let column = self.place % self.panel;
        copy_spaced(items, &mut stored[(self.place - column) * items.len() + column..], self.panel);
    }
}

fn copy_spaced<T: Copy>(items: &[T], target: &mut [T], step: usize) {
    for (index, &item) in items.iter().enumerate() {
        target[index * step] = item;
    }
}

/// The bits of `numbers` as f16. One past its range becomes the largest f16, since infinity would make the row NaN.
fn narrow<'a>(numbers: &[f32], bits: &'a mut [u16]) -> &'a [u16] {
    bits.reinterpret_cast_mut::<f16>().convert_from_f32_slice(numbers);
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
        let mut bits = [0; 4];
        narrow(&[1e9, -1e9, 1.5, f32::NAN], &mut bits);
        let halves = bits.map(f16::from_bits);
        assert_eq!(halves[..3], [f16::MAX, f16::MIN, f16::from_f32(1.5)]);
        assert!(halves[3].is_nan());
    }
}
