//! The scales of a long block, unpacked once for its eight groups.

use super::unpack::Block;
use super::{BlockFormat, COLUMNS, Words};
use crate::kernels::lanes::{Lanes, in_each_byte};

/// Added to a block's unit, it changes only a zero, which could not be divided by.
const LEAST_UNIT: f32 = 1.0 / (1_u64 << 50) as f32;

/// While a long block is multiplied, the sums are counted in its 16-bit scale, its *unit*. What is left of a group's
/// scale is then a small integer.
#[repr(C, align(64))]
pub(super) struct Header {
    /// A byte for each group, or for each half of one.
    pub(super) scales: [Words; 4],
    pub(super) offsets: [Words; 4],
    /// What an offset of 1 adds to a weight.
    pub(super) offset_steps: [f32; COLUMNS],
    pub(super) units: [f32; COLUMNS],
}

impl Header {
    #[inline(always)]
    pub(super) fn new() -> Self {
        let bytes = [[0; COLUMNS]; 4];
        Self { scales: bytes, offsets: bytes, offset_steps: [0.0; COLUMNS], units: [1.0; COLUMNS] }
    }

    /// Reads the vector of columns of `block` that starts at `first`. Returns what brings their sums to the new unit.
    #[inline(always)]
    pub(super) fn read<L: Lanes>(
        &mut self,
        lanes: L,
        format: BlockFormat,
        block: Block<'_>,
        first: usize,
    ) -> L::Floats {
        self.read_bytes(lanes, format, block.words, first);
        let unit = lanes.add_floats(lanes.load_halves(&block.halves[0][first..]), lanes.splat_float(LEAST_UNIT));
        if format == BlockFormat::Q3K {
            lanes.store_floats(lanes.splat_float(-4.0), &mut self.offset_steps[first..]);
        } else if format.has_offsets() {
            let step = lanes.multiply(lanes.load_halves(&block.halves[1][first..]), lanes.splat_float(-1.0));
            lanes.store_floats(lanes.divide(step, unit), &mut self.offset_steps[first..]);
        }
        let last_unit = lanes.load_floats(&self.units[first..]);
        lanes.store_floats(unit, &mut self.units[first..]);
        lanes.divide(last_unit, unit)
    }

    #[inline(always)]
    fn read_bytes<L: Lanes>(&mut self, lanes: L, format: BlockFormat, words: &[Words], first: usize) {
        macro_rules! field {
            ($word:expr, $shift:expr, $mask:expr) => {
                lanes.field(lanes.load(&words[$word][first..]), $shift, in_each_byte($mask))
            };
        }
        let Self { scales, offsets, .. } = self;
        match format {
            // The first four groups have six bits of a byte in words 0 and 1. The others have a nibble in word 2,
            // below the two bits that are left over there.
            BlockFormat::Q4K | BlockFormat::Q5K => {
                lanes.store(field!(0, 0, 63), &mut scales[0][first..]);
                lanes.store(field!(1, 0, 63), &mut offsets[0][first..]);
                lanes.store(lanes.xor(field!(2, 0, 15), field!(0, 2, 48)), &mut scales[1][first..]);
                lanes.store(lanes.xor(field!(2, 4, 15), field!(1, 2, 48)), &mut offsets[1][first..]);
            }
            BlockFormat::Q2K => {
                for word in 0..4 {
                    lanes.store(field!(word, 0, 15), &mut scales[word][first..]);
                    lanes.store(field!(word, 4, 15), &mut offsets[word][first..]);
                }
            }
            // Words 0 and 1 have the low four bits of a scale plus 32, and word 2 the rest. Adding 96 and flipping
            // the top bit takes the 32 off, with no carry into the next byte.
            BlockFormat::Q3K => {
                for word in 0..4 {
                    let raised =
                        lanes.xor(field!(word % 2, word / 2 * 4, 15), lanes.shift_left(field!(2, 2 * word, 3), 4));
                    let bytes =
                        lanes.xor(lanes.add(raised, lanes.splat(in_each_byte(96))), lanes.splat(in_each_byte(128)));
                    lanes.store(bytes, &mut scales[word][first..]);
                    lanes.store(bytes, &mut offsets[word][first..]);
                }
            }
            _ => {
                for word in 0..format.scale_words() {
                    lanes.store(lanes.load(&words[word][first..]), &mut scales[word][first..]);
                }
            }
        }
    }
}
