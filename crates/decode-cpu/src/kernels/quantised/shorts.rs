//! Sums in 16 bits, for processors with no instruction that multiplies bytes into 32.
//!
//! Each 16-bit sum takes two products of a quad. It holds those of eight quads if the codes are within 16 of zero, and
//! of four if they are within 32. A sum of centred codes may wrap on the way, since its start brings it back.

use super::dot::{Dot, Sums};
use super::{BlockFormat, InputGroup};
use crate::kernels::lanes::{Lanes, in_each_byte};

const ONES: i32 = 0x0001_0001;

#[derive(Clone, Copy, Debug)]
pub(super) struct InShorts;

/// Whether each half of the inputs has a sum of its own.
#[inline(always)]
fn sums_halves(format: BlockFormat) -> bool {
    format.scales_halves() || (format.bits() == 5 && format.has_offsets())
}

impl<L: Lanes> Dot<L> for InShorts {
    const SPLITS_BYTES: bool = true;

    #[inline(never)]
    fn run(self, lanes: L, work: impl FnOnce()) {
        lanes.vectorize(work);
    }

    /// Two products of whole bytes can already overflow, so their low and high nibbles are summed apart. The high ones
    /// are centred codes of 4 bits.
    #[inline(always)]
    fn starts(lanes: L, format: BlockFormat, input: &InputGroup) -> Sums<L> {
        let [first, second] = match format.bits() {
            _ if format.has_offsets() => [0, 0],
            8 => [0, input.start(4, 0)],
            bits => [input.start(bits, 0), input.start(bits, 1)],
        };
        [lanes.splat(first), lanes.splat(second)]
    }

    #[inline(always)]
    fn add(self, lanes: L, format: BlockFormat, sums: &mut Sums<L>, codes: L::Ints, input: &InputGroup, quad: usize) {
        let inputs = lanes.splat(input.codes[quad]);
        if format.bits() == 8 {
            for nibble in 0..2 {
                let products = lanes.multiply_bytes(lanes.field(codes, 4 * nibble, in_each_byte(15)), inputs);
                sums[nibble] = lanes.opaque(lanes.add_shorts(sums[nibble], products));
            }
        } else {
            let sum = &mut sums[if sums_halves(format) { quad / 4 } else { 0 }];
            *sum = lanes.add_shorts(*sum, lanes.multiply_bytes(codes, inputs));
        }
    }

    /// In both halves of a lane, so that the instruction that joins two sums scales them too.
    #[inline(always)]
    fn scale(lanes: L, bytes: L::Ints, index: usize, signed: bool) -> L::Ints {
        if signed {
            lanes.high_bytes(lanes.byte::<{ ONES << 8 }>(bytes, index))
        } else {
            lanes.byte::<ONES>(bytes, index)
        }
    }

    #[inline(always)]
    fn total(lanes: L, format: BlockFormat, sums: Sums<L>, scales: &[L::Ints; 2]) -> L::Floats {
        let scales = if format.is_long() { *scales } else { [lanes.splat(ONES); 2] };
        let mut total = lanes.multiply_shorts(sums[0], scales[0]);
        if format.bits() == 8 {
            let sixteen_times = lanes.and(lanes.shift_left(scales[0], 4), lanes.splat(!(15 * ONES)));
            total = lanes.add(total, lanes.multiply_shorts(sums[1], sixteen_times));
        } else if sums_halves(format) {
            total = lanes.add(total, lanes.multiply_shorts(sums[1], scales[1]));
        }
        lanes.to_floats(total)
    }
}
