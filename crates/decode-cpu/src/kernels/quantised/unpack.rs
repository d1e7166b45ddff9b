//! How one group of a panel's block becomes codes and scales.

use super::codes::read_codes;
use super::dot::{Dot, byte_as_float};
use super::header::Header;
use super::{BlockFormat, COLUMNS, Words};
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

/// One block of each column of a panel.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub(super) halves: &'a [[u16; COLUMNS]],
    pub(super) words: &'a [Words],
}

impl<'a> Block<'a> {
    #[inline(always)]
    pub(super) fn new(format: BlockFormat, bytes: &'a [u8]) -> Self {
        let (halves, words) = bytes[..COLUMNS * format.bytes()].split_at(COLUMNS * format.halves_and_words().0.len());
        Self { halves: bytemuck::cast_slice(halves), words: bytemuck::cast_slice(words) }
    }
}

/// The weights of 32 inputs for one vector of columns.
#[derive(Clone, Copy)]
pub(super) struct Group<L: Lanes> {
    pub(super) codes: [L::Ints; 8],
    /// A short block's scale.
    pub(super) scale: L::Floats,
    /// A long block's integer scale for each half of the inputs, as [`Dot::scale`] gives it.
    pub(super) scales: [L::Ints; 2],
    /// What is added to every weight, and what is added beyond that to those of the first half.
    pub(super) offsets: [L::Floats; 2],
}

impl<L: Lanes> Group<L> {
    #[inline(always)]
    pub(super) fn zero(lanes: L) -> Self {
        let (ints, floats) = (lanes.splat(0), lanes.splat_float(0.0));
        Self { codes: [ints; 8], scale: floats, scales: [ints; 2], offsets: [floats; 2] }
    }

    /// Becomes group `index` of `block`, for the vector of columns that starts at `first`.
    #[inline(always)]
    pub(super) fn unpack<D: Dot<L>>(
        &mut self,
        lanes: L,
        format: BlockFormat,
        block: Block<'_>,
        header: &Header,
        index: usize,
        first: usize,
    ) {
        let words = &block.words[format.scale_words() + index * format.stored_bits()..][..format.stored_bits()];
        self.codes = read_codes(lanes, words, first);
        for quad in 0..8 {
            self.codes[quad] = level(lanes, format, D::SIGNED, self.codes[quad]);
        }
        if format.is_long() {
            self.read_header::<D>(lanes, format, header, index, first);
        } else if format == BlockFormat::Mxfp4 {
            self.scale = lanes.load_bf16(&block.halves[0][first..]);
        } else {
            self.scale = lanes.load_halves(&block.halves[0][first..]);
            if format.has_offsets() {
                self.offsets[0] = lanes.load_halves(&block.halves[1][first..]);
            }
        }
    }

    #[inline(always)]
    fn read_header<D: Dot<L>>(&mut self, lanes: L, format: BlockFormat, header: &Header, index: usize, first: usize) {
        let (signed, step) = (format.has_signed_scales(), lanes.load_floats(&header.offset_steps[first..]));
        let (word, low, high) = match format.scales_halves() {
            true => (index / 2, index % 2 * 2, index % 2 * 2 + 1),
            false => (index / 4, index % 4, index % 4),
        };
        let scales = lanes.load(&header.scales[word][first..]);
        self.scales = [D::scale(lanes, scales, low, signed), D::scale(lanes, scales, high, signed)];
        let offsets = lanes.load(&header.offsets[word][first..]);
        let (low, high) = (byte_as_float(lanes, offsets, low, signed), byte_as_float(lanes, offsets, high, signed));
        let beyond = lanes.multiply_add(high, lanes.splat_float(-1.0), low);
        self.offsets = [lanes.multiply(high, step), lanes.multiply(beyond, step)];
    }
}

/// What stored codes are multiplied as. They are unsigned, but for those of 8 bits if `signed` is set.
#[inline(always)]
fn level<L: Lanes>(lanes: L, format: BlockFormat, signed: bool, codes: L::Ints) -> L::Ints {
    match format {
        BlockFormat::Q8_0 if signed => lanes.xor(codes, lanes.splat(in_each_byte(128))),
        BlockFormat::Iq4Nl | BlockFormat::Iq4Xs if signed => lanes.look_up(&const { raised(IQ4_LEVELS, 0) }, codes),
        BlockFormat::Iq4Nl | BlockFormat::Iq4Xs => lanes.look_up(&const { raised(IQ4_LEVELS, 128) }, codes),
        BlockFormat::Iq3S => lanes.look_up(&const { raised(ODD_LEVELS, 16) }, codes),
        BlockFormat::Mxfp4 => lanes.look_up(&const { raised(FP4_LEVELS, 16) }, codes),
        _ => codes,
    }
}
