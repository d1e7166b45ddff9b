//! The blocks of 32 numbers.

use super::{Factors, field, half_at};

pub(super) fn q8_0(block: &[u8], out: &mut Factors) {
    out.unit = half_at(block, 0);
    plus_128(&block[2..], &mut out.codes);
}

/// IQ4_NL has this layout too.
pub(super) fn q4_0(block: &[u8], out: &mut Factors) {
    out.unit = half_at(block, 0);
    four_bits(&block[2..], &mut out.codes);
}

pub(super) fn q5_0(block: &[u8], out: &mut Factors) {
    out.unit = half_at(block, 0);
    five_bits(&block[2..], &mut out.codes);
}

pub(super) fn q4_1(block: &[u8], out: &mut Factors) {
    (out.unit, out.offset_unit) = (half_at(block, 0), half_at(block, 2));
    four_bits(&block[4..], &mut out.codes);
}

pub(super) fn q5_1(block: &[u8], out: &mut Factors) {
    (out.unit, out.offset_unit) = (half_at(block, 0), half_at(block, 2));
    five_bits(&block[4..], &mut out.codes);
}

pub(super) fn mxfp4(block: &[u8], out: &mut Factors) {
    // The exponent's bias is 127, and one more halves the levels.
    out.unit = 2_f64.powi(i32::from(block[0]) - 128) as f32;
    four_bits(&block[1..], &mut out.codes);
}

/// Makes signed bytes unsigned.
pub(super) fn plus_128(bytes: &[u8], out: &mut [u8]) {
    for (unsigned, byte) in out.iter_mut().zip(bytes) {
        *unsigned = byte.wrapping_add(128);
    }
}

/// The codes in some bytes: all the low halves, then all the high ones.
pub(super) fn four_bits(bytes: &[u8], codes: &mut [u8]) {
    let (early, late) = codes.split_at_mut(bytes.len());
    for ((early, late), byte) in early.iter_mut().zip(late).zip(bytes) {
        (*early, *late) = (byte & 15, byte >> 4);
    }
}

/// The codes in 4 bytes of fifth bits and 16 bytes of the other four.
fn five_bits(bytes: &[u8], codes: &mut [u8]) {
    four_bits(&bytes[4..], codes);
    for (index, code) in codes[..32].iter_mut().enumerate() {
        *code |= field(bytes, 1, index) << 4;
    }
}
