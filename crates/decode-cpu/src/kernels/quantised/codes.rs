//! How the eight quads of a group's codes lie in words, so that few instructions unpack them.
//!
//! A quad is the exclusive or of up to three shifted words, masked once. The words' other bits are not masked away
//! first: the packer knows what they add, and stores the quad with that taken off.

use super::COLUMNS;
use crate::kernels::lanes::{Lanes, in_each_byte};

/// One word of each column of a panel.
pub(crate) type Words = [u32; COLUMNS];

/// A word, how far it is shifted down, and the bits of each code that are then stored in it.
type Piece = (usize, usize, u8);
const NONE: Piece = (0, 0, 0);

/// The pieces of a quad. None of them lies where an earlier quad reads.
#[inline(always)]
const fn pieces(bits: usize, quad: usize) -> [Piece; 3] {
    match (bits, quad) {
        (2, _) => [(quad / 4, quad % 4 * 2, 3), NONE, NONE],
        (3, 0..6) => [(quad / 2, quad % 2 * 3, 7), NONE, NONE],
        (3, _) => [(quad - 6, 6, 3), (2, quad - 2, 4), NONE],
        (4, _) => [(quad % 4, quad / 4 * 4, 15), NONE, NONE],
        (5, 0..5) => [(quad, 0, 31), NONE, NONE],
        (5, 5 | 6) => [(quad - 5, 3, 28), (quad - 2, 6, 3), NONE],
        (5, _) => [(2, 3, 28), (3, 5, 1), (4, 4, 2)],
        (6, 3 | 7) => [(quad / 4 * 3, 2, 48), (quad / 4 * 3 + 1, 4, 12), (quad / 4 * 3 + 2, 6, 3)],
        (6, _) => [(quad - quad / 4, 0, 63), NONE, NONE],
        _ => [(quad, 0, 255), NONE, NONE],
    }
}

/// The words of one column's `quads`. There is one for each of a code's `bits`, and the rest are zero.
#[inline(always)]
pub(crate) fn write_codes(bits: usize, quads: [u32; 8]) -> [u32; 8] {
    let mut words = [0; 8];
    for quad in 0..8 {
        let (pieces, mut codes) = (pieces(bits, quad), quads[quad]);
        for (word, shift, mask) in pieces {
            codes ^= if mask == 0 { 0 } else { words[word] >> shift };
        }
        for (word, shift, mask) in pieces {
            words[word] |= (codes & in_each_byte(mask) as u32) << shift;
        }
    }
    words
}

/// The quads of the vector of columns that starts at `first`.
#[inline(always)]
pub(super) fn read_codes<L: Lanes>(lanes: L, words: &[Words], first: usize) -> [L::Ints; 8] {
    macro_rules! quads {
        ($($quad:literal)*) => { [$(read_quad(lanes, words, first, $quad)),*] };
    }
    quads!(0 1 2 3 4 5 6 7)
}

#[inline(always)]
fn read_quad<L: Lanes>(lanes: L, words: &[Words], first: usize, quad: usize) -> L::Ints {
    let [a, b, c] = pieces(words.len(), quad);
    let mut codes = lanes.shift_right(lanes.load(&words[a.0][first..]), a.1);
    if b.2 != 0 {
        codes = lanes.xor(codes, lanes.shift_right(lanes.load(&words[b.0][first..]), b.1));
    }
    if c.2 != 0 {
        codes = lanes.xor(codes, lanes.shift_right(lanes.load(&words[c.0][first..]), c.1));
    }
    lanes.and(codes, lanes.splat(in_each_byte(a.2 | b.2 | c.2)))
}
