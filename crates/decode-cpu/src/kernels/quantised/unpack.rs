//! How one group of a panel's block becomes codes and scales.

use super::{BlockFormat, COLUMNS};
use crate::kernels::lanes::{Lanes, in_each_byte};

/// What the 4-bit codes of some formats stand for.
const IQ4_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const ODD_LEVELS: [i8; 16] = [-15, -13, -11, -9, -7, -5, -3, -1, 1, 3, 5, 7, 9, 11, 13, 15];
const FP4_LEVELS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

/// `levels` plus `offset`, as bytes.
const fn raised(levels: [i8; 16], offset: u8) -> [u8; 16] {
    let (mut bytes, mut index) = ([0; 16], 0);
    while index < bytes.len() {
        bytes[index] = offset.wrapping_add_signed(levels[index]);
        index += 1;
    }
    bytes
}

/// The weights of 32 inputs for one vector of columns.
#[derive(Clone, Copy)]
pub(super) struct Group<L: Lanes> {
    pub(super) codes: [L::Ints; 8],
    /// The second is for the last 16 inputs, in the formats that scale those apart.
    pub(super) scales: [L::Floats; 2],
    /// The same for what is added to every weight, in the formats that add something.
    pub(super) offsets: [L::Floats; 2],
}

impl<L: Lanes> Group<L> {
    #[inline(always)]
    pub(super) fn zero(lanes: L) -> Self {
        Self { codes: [lanes.splat(0); 8], scales: [lanes.splat_float(0.0); 2], offsets: [lanes.splat_float(0.0); 2] }
    }
}

/// One vector of columns of one block of a panel.
#[derive(Clone, Copy)]
pub(super) struct Columns<'a, L> {
    lanes: L,
    halves: &'a [[u16; COLUMNS]],
    words: &'a [[u32; COLUMNS]],
    first: usize,
}

impl<'a, L: Lanes> Columns<'a, L> {
    /// The first vector of columns of `block`.
    #[inline(always)]
    pub(super) fn new(lanes: L, format: BlockFormat, block: &'a [u8]) -> Self {
        let (halves, words) = block[..COLUMNS * format.bytes()].split_at(COLUMNS * format.halves_and_words().0.len());
        Self { lanes, halves: bytemuck::cast_slice(halves), words: bytemuck::cast_slice(words), first: 0 }
    }

    /// The vector of columns that starts at `first`.
    #[inline(always)]
    pub(super) fn starting_at(self, first: usize) -> Self {
        Self { first, ..self }
    }

    /// Unpacks group `index` of the block. Codes are unsigned, but for those of 8 bits if `signed` is set.
    #[inline(always)]
    pub(super) fn unpack(self, format: BlockFormat, index: usize, signed: bool) -> Group<L> {
        let mut group = Group::zero(self.lanes);
        for (quad, code) in group.codes.iter_mut().enumerate() {
            *code = self.quad(format, index, quad, signed);
        }
        let Group { scales, offsets, .. } = &mut group;
        match format {
            BlockFormat::Q8_0 | BlockFormat::Q4_0 | BlockFormat::Q5_0 | BlockFormat::Iq4Nl => scales[0] = self.half(0),
            BlockFormat::Mxfp4 => scales[0] = self.lanes.load_bf16(&self.halves[0][self.first..]),
            BlockFormat::Q4_1 | BlockFormat::Q5_1 => (scales[0], offsets[0]) = (self.half(0), self.half(1)),
            BlockFormat::Q4K | BlockFormat::Q5K => (scales[0], offsets[0]) = self.scale_and_offset(index),
            BlockFormat::Iq4Xs | BlockFormat::Iq3S => scales[0] = self.byte_scale(0, index),
            BlockFormat::Q6K => *scales = [self.byte_scale(48, 2 * index), self.byte_scale(48, 2 * index + 1)],
            BlockFormat::Q3K => *scales = [self.q3_scale(2 * index), self.q3_scale(2 * index + 1)],
            BlockFormat::Q2K => {
                (scales[0], offsets[0]) = self.q2_scale_and_offset(2 * index);
                (scales[1], offsets[1]) = self.q2_scale_and_offset(2 * index + 1);
            }
        }
        group
    }

    #[inline(always)]
    fn quad(self, format: BlockFormat, group: usize, quad: usize, signed: bool) -> L::Ints {
        let lanes = self.lanes;
        match format {
            BlockFormat::Q8_0 if signed => self.word(quad),
            BlockFormat::Q8_0 => lanes.xor(self.word(quad), lanes.splat(in_each_byte(128))),
            BlockFormat::Q4_0 | BlockFormat::Q4_1 => self.nibbles(quad % 4, quad / 4),
            BlockFormat::Q5_0 | BlockFormat::Q5_1 => {
                lanes.xor(self.nibbles(1 + quad % 4, quad / 4), self.high_bits(0, quad, 1))
            }
            // Three words of scales come first, and in Q5_K eight of fifth bits.
            BlockFormat::Q4K => self.nibbles(3 + group / 2 * 8 + quad, group % 2),
            BlockFormat::Q5K => {
                lanes.xor(self.nibbles(11 + group / 2 * 8 + quad, group % 2), self.high_bits(3 + quad, group, 1))
            }
            // Each four groups share 16 words of low bits, and from word 32 on, 8 of high bits.
            BlockFormat::Q6K => {
                let (half, place) = (group / 4, group % 4);
                let low = self.nibbles(half * 16 + place % 2 * 8 + quad, place / 2);
                lanes.xor(low, self.high_bits(32 + half * 8 + quad, 2 * place, 3))
            }
            // Each four groups share 8 words of two bits. Before them come the scales of Q2_K, or the third bits of Q3_K.
            BlockFormat::Q2K => lanes.field(self.word(4 + group / 4 * 8 + quad), group % 4 * 2, in_each_byte(3)),
            BlockFormat::Q3K => {
                let low = lanes.field(self.word(8 + group / 4 * 8 + quad), group % 4 * 2, in_each_byte(3));
                lanes.xor(low, lanes.shift_left(lanes.field(self.word(quad), group, in_each_byte(1)), 2))
            }
            BlockFormat::Iq4Nl | BlockFormat::Iq4Xs => {
                let levels = if signed { &const { raised(IQ4_LEVELS, 0) } } else { &const { raised(IQ4_LEVELS, 128) } };
                lanes.look_up(levels, self.indices(format, group, quad))
            }
            BlockFormat::Iq3S => lanes.look_up(&const { raised(ODD_LEVELS, 16) }, self.indices(format, group, quad)),
            BlockFormat::Mxfp4 => lanes.look_up(&const { raised(FP4_LEVELS, 16) }, self.indices(format, group, quad)),
        }
    }

    /// The 4-bit codes that index a table. In a block of eight groups, two words of scales come before them.
    #[inline(always)]
    fn indices(self, format: BlockFormat, group: usize, quad: usize) -> L::Ints {
        let first = if format.groups() == 1 { 0 } else { 2 + 4 * group };
        self.nibbles(first + quad % 4, quad / 4)
    }

    /// The low (0) or high (1) half of each byte of a word.
    #[inline(always)]
    fn nibbles(self, word: usize, which: usize) -> L::Ints {
        self.lanes.field(self.word(word), 4 * which, in_each_byte(15))
    }

    /// The bits of `mask`, `shift` bits up in each byte of a word, moved to lie above a nibble.
    #[inline(always)]
    fn high_bits(self, word: usize, shift: usize, mask: u8) -> L::Ints {
        self.lanes.shift_left(self.lanes.field(self.word(word), shift, in_each_byte(mask)), 4)
    }

    /// Those of a group of Q4_K or Q5_K. The first four groups have six bits of a byte in words 0 and 1. The others have
    /// a nibble in word 2, below the two bits that are left over there.
    #[inline(always)]
    fn scale_and_offset(self, group: usize) -> (L::Floats, L::Floats) {
        let (lanes, shift) = (self.lanes, group % 4 * 8);
        let (scale, offset) = if group < 4 {
            (lanes.field(self.word(0), shift, 63), lanes.field(self.word(1), shift, 63))
        } else {
            (
                lanes.xor(lanes.field(self.word(2), shift, 15), lanes.field(self.word(0), shift + 2, 48)),
                lanes.xor(lanes.field(self.word(2), shift + 4, 15), lanes.field(self.word(1), shift + 2, 48)),
            )
        };
        self.in_units(scale, offset)
    }

    /// Those of 16 inputs of Q2_K, which are the two halves of a byte.
    #[inline(always)]
    fn q2_scale_and_offset(self, index: usize) -> (L::Floats, L::Floats) {
        let (word, shift) = (self.word(index / 4), index % 4 * 8);
        self.in_units(self.lanes.field(word, shift, 15), self.lanes.field(word, shift + 4, 15))
    }

    /// A scale, and an offset that is subtracted, each times the block's unit for it.
    #[inline(always)]
    fn in_units(self, scale: L::Ints, offset: L::Ints) -> (L::Floats, L::Floats) {
        let lanes = self.lanes;
        let offset_unit = lanes.multiply(self.half(1), lanes.splat_float(-1.0));
        (lanes.multiply(self.half(0), lanes.to_floats(scale)), lanes.multiply(offset_unit, lanes.to_floats(offset)))
    }

    /// One of the 16 scales of Q3_K, which have 32 added. Words 24 and 25 have the low four bits, and word 26 the rest.
    #[inline(always)]
    fn q3_scale(self, index: usize) -> L::Floats {
        let (lanes, byte) = (self.lanes, index % 4 * 8);
        let low = lanes.field(self.word(24 + index / 4 % 2), byte + index / 8 * 4, 15);
        let high = lanes.shift_left(lanes.field(self.word(26), byte + index / 4 * 2, 3), 4);
        lanes.multiply(self.half(0), lanes.to_floats(lanes.add(lanes.xor(low, high), lanes.splat(-32))))
    }

    /// One of the scales that are signed bytes from word `first` on.
    #[inline(always)]
    fn byte_scale(self, first: usize, index: usize) -> L::Floats {
        let lanes = self.lanes;
        let on_top = lanes.shift_left(self.word(first + index / 4), 24 - index % 4 * 8);
        lanes.multiply(self.half(0), lanes.to_floats(lanes.shift_right_signed(on_top, 24)))
    }

    #[inline(always)]
    fn word(self, index: usize) -> L::Ints {
        self.lanes.load(&self.words[index][self.first..])
    }

    #[inline(always)]
    fn half(self, index: usize) -> L::Floats {
        self.lanes.load_halves(&self.halves[index][self.first..])
    }
}
