//! Exact sums of codes times inputs.

use super::unpack::Group;
use super::{BlockFormat, InputGroup};
use crate::kernels::lanes::Lanes;

/// A way to sum products of bytes. Codes and inputs come as *quads*, four bytes to a lane. No input is -128.
///
/// The provided methods suit an instruction that adds a quad's products to 32 bits.
pub(super) trait Dot<L: Lanes>: Copy {
    /// Whether codes of 8 bits are taken as signed. Narrower ones read the same either way.
    const SIGNED: bool = false;
    /// Whether codes of 8 bits are split into halves.
    const SPLITS_BYTES: bool = false;

    /// Runs `work`, which must be inlined, as a function of its own with these instructions enabled.
    fn run(self, lanes: L, work: impl FnOnce());

    /// What the sums of a group start from.
    #[inline(always)]
    fn starts(lanes: L, format: BlockFormat, input: &InputGroup) -> Sums<L> {
        if format.has_offsets() || (Self::SIGNED && format.bits() == 8) {
            return [lanes.splat(0); 2];
        }
        [lanes.splat(input.start(format.bits(), 0)), lanes.splat(input.start(format.bits(), 1))]
    }

    /// Adds the products of the quad numbered `quad` to `sums`.
    fn add(self, lanes: L, format: BlockFormat, sums: &mut Sums<L>, codes: L::Ints, input: &InputGroup, quad: usize);

    /// The products of some rows with some vectors of columns. They advance together, since each sum is one long chain.
    #[inline(always)]
    fn sums<const VECTORS: usize, const ROWS: usize>(
        self,
        lanes: L,
        format: BlockFormat,
        weights: &[Group<L>; VECTORS],
        inputs: &[InputGroup; ROWS],
    ) -> [[Sums<L>; VECTORS]; ROWS] {
        let mut sums = [[[lanes.splat(0); 2]; VECTORS]; ROWS];
        for row in 0..ROWS {
            sums[row] = [Self::starts(lanes, format, &inputs[row]); VECTORS];
        }
        for quad in 0..8 {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    self.add(lanes, format, &mut sums[row][vector], weights[vector].codes[quad], &inputs[row], quad);
                }
            }
        }
        sums
    }

    /// Byte `index` of each lane, as a scale for [`Self::total`].
    #[inline(always)]
    fn scale(lanes: L, bytes: L::Ints, index: usize, signed: bool) -> L::Ints {
        lanes.cast_to_ints(byte_as_float(lanes, bytes, index, signed))
    }

    /// The whole product, times the scales if the block is long. It is a whole number below 2^24, and so is exact.
    #[inline(always)]
    fn total(lanes: L, format: BlockFormat, sums: Sums<L>, scales: &[L::Ints; 2]) -> L::Floats {
        let mut total = lanes.to_floats(sums[0]);
        if format.is_long() {
            total = lanes.multiply(total, lanes.cast_to_floats(scales[0]));
        }
        if format.scales_halves() {
            total = lanes.multiply_add(lanes.to_floats(sums[1]), lanes.cast_to_floats(scales[1]), total);
        }
        total
    }
}

/// With sums of 32 bits, that of each half of the inputs if they are scaled apart, and otherwise the whole one first.
pub(super) type Sums<L> = [<L as Lanes>::Ints; 2];

/// Which of those sums a quad is added to.
#[inline(always)]
pub(super) fn sum_of_quad(format: BlockFormat, quad: usize) -> usize {
    if format.scales_halves() { quad / 4 } else { 0 }
}

#[inline(always)]
pub(super) fn byte_as_float<L: Lanes>(lanes: L, bytes: L::Ints, index: usize, signed: bool) -> L::Floats {
    lanes.to_floats(match signed {
        true => lanes.shift_right_signed(lanes.byte::<0x0100_0000>(bytes, index), 24),
        false => lanes.byte::<1>(bytes, index),
    })
}
