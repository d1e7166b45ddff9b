//! Exact sums of codes times inputs.

use crate::kernels::lanes::{Lanes, in_each_byte};

/// A way to sum products of bytes. Codes and inputs come as *quads*, four bytes to a lane.
pub(super) trait Dot<L: Lanes>: Copy {
    /// Whether codes of 8 bits are taken as signed. Narrower ones read the same either way.
    const SIGNED: bool = false;
    /// Whether codes of 8 bits are split into halves.
    const SPLITS_BYTES: bool = false;

    /// Runs `work`, which must be inlined, as a function of its own with these instructions enabled.
    fn run(self, lanes: L, work: impl FnOnce());

    /// `start` plus each lane's products. There are 4 or 8 quads, codes have `bits` bits, and no input is -128.
    fn dot(self, lanes: L, bits: u32, start: L::Ints, codes: &[L::Ints], inputs: &[i32]) -> L::Ints;
}

/// Sums in 16 bits for as long as they cannot overflow, for processors with no instruction that does it all.
#[derive(Clone, Copy, Debug)]
pub(super) struct InShorts;

impl<L: Lanes> Dot<L> for InShorts {
    const SPLITS_BYTES: bool = true;

    #[inline(never)]
    fn run(self, lanes: L, work: impl FnOnce()) {
        lanes.vectorize(work);
    }

    #[inline(always)]
    fn dot(self, lanes: L, bits: u32, start: L::Ints, codes: &[L::Ints], inputs: &[i32]) -> L::Ints {
        if bits == 8 {
            return by_nibbles(lanes, start, codes, inputs);
        }
        // A quad adds two products to each 16-bit sum.
        let quads = i16::MAX as usize / (2 * 127 * ((1 << bits) - 1));
        let mut sum = start;
        for (codes, inputs) in codes.chunks(quads).zip(inputs.chunks(quads)) {
            let mut shorts = lanes.splat(0);
            for (&code, &input) in codes.iter().zip(inputs) {
                shorts = lanes.add_shorts(shorts, lanes.multiply_bytes(code, lanes.splat(input)));
            }
            sum = lanes.add(sum, lanes.join_shorts(shorts, 1));
        }
        sum
    }
}

/// Two products of whole bytes can already overflow 16 bits, while eight quads of half bytes cannot.
#[inline(always)]
fn by_nibbles<L: Lanes>(lanes: L, start: L::Ints, codes: &[L::Ints], inputs: &[i32]) -> L::Ints {
    let (mut low, mut high) = (lanes.splat(0), lanes.splat(0));
    for (&code, &input) in codes.iter().zip(inputs) {
        let input = lanes.splat(input);
        low = lanes.add_shorts(low, lanes.multiply_bytes(lanes.field(code, 0, in_each_byte(15)), input));
        high = lanes.add_shorts(high, lanes.multiply_bytes(lanes.field(code, 4, in_each_byte(15)), input));
    }
    lanes.add(start, lanes.add(lanes.join_shorts(low, 1), lanes.join_shorts(high, 16)))
}
