//! How each kind of block lies in a panel, and how one group of it becomes codes and scales.
//!
//! A panel holds, block after block, the blocks of its 32 columns interleaved: first their 16-bit scales, as
//! `[half][column]`, and then the rest, as `[32-bit word][column]`. The words are those of GGML's layout, in which four
//! neighbouring bytes already belong to four neighbouring inputs. Only the fifth bits of Q5_0 and Q5_1 are reordered,
//! so that bit `q` of byte `b` belongs to input `4q + b`.

use std::ops::Range;

use decode_checkpoint::BlockType;

use super::COLUMNS;
use crate::kernels::lanes::{Lanes, in_each_byte};

/// The kinds of block that have a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlockFormat {
    Q8_0,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q4K,
    Q5K,
    Q6K,
}

impl BlockFormat {
    pub(crate) const ALL: [Self; 8] =
        [Self::Q8_0, Self::Q4_0, Self::Q4_1, Self::Q5_0, Self::Q5_1, Self::Q4K, Self::Q5K, Self::Q6K];

    pub(crate) const fn block_type(self) -> BlockType {
        match self {
            Self::Q8_0 => BlockType::Q8_0,
            Self::Q4_0 => BlockType::Q4_0,
            Self::Q4_1 => BlockType::Q4_1,
            Self::Q5_0 => BlockType::Q5_0,
            Self::Q5_1 => BlockType::Q5_1,
            Self::Q4K => BlockType::Q4K,
            Self::Q5K => BlockType::Q5K,
            Self::Q6K => BlockType::Q6K,
        }
    }

    /// Where GGML's block has its 16-bit scales, and where its words.
    pub(crate) const fn halves_and_words(self) -> (Range<usize>, Range<usize>) {
        let end = self.bytes();
        match self {
            Self::Q8_0 | Self::Q4_0 | Self::Q5_0 => (0..2, 2..end),
            Self::Q4_1 | Self::Q5_1 | Self::Q4K | Self::Q5K => (0..4, 4..end),
            Self::Q6K => (end - 2..end, 0..end - 2),
        }
    }

    /// The size of a block. Kernels need it as a constant, which a call into another crate would not be.
    #[inline(always)]
    pub(super) const fn bytes(self) -> usize {
        const BYTES: [usize; BlockFormat::ALL.len()] = {
            let (mut bytes, mut index) = ([0; BlockFormat::ALL.len()], 0);
            while index < bytes.len() {
                bytes[BlockFormat::ALL[index] as usize] = BlockFormat::ALL[index].block_type().bytes();
                index += 1;
            }
            bytes
        };
        BYTES[self as usize]
    }

    /// The groups of 32 inputs in a block.
    pub(super) const fn groups(self) -> usize {
        if matches!(self, Self::Q4K | Self::Q5K | Self::Q6K) { 8 } else { 1 }
    }

    pub(super) const fn bits(self) -> u32 {
        match self {
            Self::Q4_0 | Self::Q4_1 | Self::Q4K => 4,
            Self::Q5_0 | Self::Q5_1 | Self::Q5K => 5,
            Self::Q6K => 6,
            Self::Q8_0 => 8,
        }
    }
}

/// The weights of 32 inputs for one vector of columns.
#[derive(Clone, Copy)]
pub(super) struct Group<L: Lanes> {
    pub(super) codes: [L::Ints; 8],
    pub(super) scale: L::Floats,
    /// What is added to every weight, or in Q6_K the scale of the last 16. Formats with neither leave it zero.
    pub(super) extra: L::Floats,
}

impl<L: Lanes> Group<L> {
    #[inline(always)]
    pub(super) fn zero(lanes: L) -> Self {
        Self { codes: [lanes.splat(0); 8], scale: lanes.splat_float(0.0), extra: lanes.splat_float(0.0) }
    }
}

/// One vector of columns of one block of a panel.
#[derive(Clone, Copy)]
pub(super) struct Columns<'a, L> {
    pub(super) lanes: L,
    pub(super) halves: &'a [[u16; COLUMNS]],
    pub(super) words: &'a [[u32; COLUMNS]],
    pub(super) first: usize,
}

impl<L: Lanes> Columns<'_, L> {
    /// Unpacks group `index` of the block. Codes are unsigned, but for those of Q8_0 if `signed` is set.
    #[inline(always)]
    pub(super) fn unpack(self, format: BlockFormat, index: usize, signed: bool) -> Group<L> {
        let mut group = Group::zero(self.lanes);
        for (quad, code) in group.codes.iter_mut().enumerate() {
            *code = self.quad(format, index, quad, signed);
        }
        match format {
            BlockFormat::Q8_0 | BlockFormat::Q4_0 | BlockFormat::Q5_0 => group.scale = self.half(0),
            BlockFormat::Q4_1 | BlockFormat::Q5_1 => (group.scale, group.extra) = (self.half(0), self.half(1)),
            BlockFormat::Q4K | BlockFormat::Q5K => (group.scale, group.extra) = self.scale_and_offset(index),
            BlockFormat::Q6K => {
                (group.scale, group.extra) = (self.byte_scale(2 * index), self.byte_scale(2 * index + 1));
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
        }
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
        let offset_unit = lanes.multiply(self.half(1), lanes.splat_float(-1.0));
        (lanes.multiply(self.half(0), lanes.to_floats(scale)), lanes.multiply(offset_unit, lanes.to_floats(offset)))
    }

    /// One of the 16 scales of Q6_K, which are signed bytes from word 48 on.
    #[inline(always)]
    fn byte_scale(self, index: usize) -> L::Floats {
        let lanes = self.lanes;
        let on_top = lanes.shift_left(self.word(48 + index / 4), 24 - index % 4 * 8);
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
