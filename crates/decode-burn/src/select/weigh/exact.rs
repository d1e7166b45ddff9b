//! Arithmetic that gives the host's bits. Devices round a sum or a product as the host does, but they may fuse the two,
//! their division is approximate, and they need not have integers of 64 bits.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

const IMPLICIT_ONE: u32 = 1 << 23;
const FRACTION: u32 = IMPLICIT_ONE - 1;

/// `value`, out of the compiler's sight, so that it is rounded before the next operation. `zero` must come from a buffer.
#[cube]
pub(super) fn rounded(value: f32, zero: u32) -> f32 {
    f32::reinterpret(u32::reinterpret(value) ^ zero)
}

/// The correctly rounded quotient, by long division. Both numbers and the result must be normal and positive.
#[cube]
pub(super) fn divide(dividend: u32, divisor: u32) -> u32 {
    let denominator = (divisor & FRACTION) | IMPLICIT_ONE;
    let numerator = (dividend & FRACTION) | IMPLICIT_ONE;
    let is_less = u32::cast_from(numerator < denominator);
    let mut rest = numerator << is_less;
    let mut quotient = 0u32;
    for _ in 0..25u32 {
        let bit = u32::cast_from(rest >= denominator);
        quotient = (quotient << 1) | bit;
        rest = (rest - bit * denominator) << 1;
    }
    // No quotient lies exactly halfway, so one extra bit settles the rounding. Its leading one adds 1 to the exponent.
    let exponent = (dividend >> 23) + 126 - (divisor >> 23) - is_less;
    (exponent << 23) + ((quotient + 1) >> 1)
}

/// An integer of 64 bits.
#[derive(CubeType)]
pub(super) struct Wide {
    pub(super) high: u32,
    pub(super) low: u32,
}

#[cube]
impl Wide {
    pub(super) fn new(high: u32, low: u32) -> Wide {
        Wide { high, low }
    }

    pub(super) fn add_word(&mut self, word: u32) {
        self.low += word;
        self.high += u32::cast_from(self.low < word);
    }

    /// Subtracts `word` if that leaves no less than zero, and says whether it did.
    pub(super) fn take(&mut self, word: u32) -> bool {
        let is_enough = (self.high > 0) | (self.low >= word);
        let taken = select(is_enough, word, 0u32);
        self.high -= u32::cast_from(self.low < taken);
        self.low -= taken;
        is_enough
    }

    /// The upper 64 bits of the product.
    pub(super) fn scaled_by(&self, other: &Wide) -> Wide {
        let (left, right) = (product(self.high, other.low), product(self.low, other.high));
        let mut middle = Wide::new(0u32, product(self.low, other.low).high);
        middle.add_word(left.low);
        middle.add_word(right.low);
        let mut upper = product(self.high, other.high);
        upper.add_word(left.high);
        upper.add_word(right.high);
        upper.add_word(middle.high);
        upper
    }
}

#[cube]
fn product(a: u32, b: u32) -> Wide {
    let (left, right) = ((a >> 16) * (b & 0xffff), (a & 0xffff) * (b >> 16));
    let mut whole = Wide::new((a >> 16) * (b >> 16) + (left >> 16) + (right >> 16), (a & 0xffff) * (b & 0xffff));
    whole.add_word(left << 16);
    whole.add_word(right << 16);
    whole
}
