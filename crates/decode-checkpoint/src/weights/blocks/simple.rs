//! The blocks of 32 numbers.

use super::{field, half_at};

pub(super) const IQ4_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the values of a float with a sign, two bits of exponent and one of fraction.
const FP4_LEVELS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

pub(super) fn q8_0(block: &[u8], values: &mut Vec<f32>) {
    let scale = half_at(block, 0);
    values.extend(block[2..].iter().map(|&code| scale * f32::from(code as i8)));
}

pub(super) fn q4_0(block: &[u8], values: &mut Vec<f32>) {
    let scale = half_at(block, 0);
    values.extend(four_bits(&block[2..]).map(|code| scale * (f32::from(code) - 8.0)));
}

pub(super) fn q5_0(block: &[u8], values: &mut Vec<f32>) {
    let scale = half_at(block, 0);
    values.extend(five_bits(&block[2..]).map(|code| scale * (f32::from(code) - 16.0)));
}

pub(super) fn q4_1(block: &[u8], values: &mut Vec<f32>) {
    let (scale, offset) = (half_at(block, 0), half_at(block, 2));
    values.extend(four_bits(&block[4..]).map(|code| scale * f32::from(code) + offset));
}

pub(super) fn q5_1(block: &[u8], values: &mut Vec<f32>) {
    let (scale, offset) = (half_at(block, 0), half_at(block, 2));
    values.extend(five_bits(&block[4..]).map(|code| scale * f32::from(code) + offset));
}

pub(super) fn iq4_nl(block: &[u8], values: &mut Vec<f32>) {
    values.extend(levels(&block[2..], &IQ4_LEVELS, half_at(block, 0)));
}

pub(super) fn mxfp4(block: &[u8], values: &mut Vec<f32>) {
    // The exponent's bias is 127, and one more halves the levels.
    let scale = 2_f64.powi(i32::from(block[0]) - 128) as f32;
    values.extend(levels(&block[1..], &FP4_LEVELS, scale));
}

/// The numbers for 16 bytes of codes that index `table`.
pub(super) fn levels(bytes: &[u8], table: &[i8; 16], scale: f32) -> [f32; 32] {
    four_bits(bytes).map(|code| scale * f32::from(table[usize::from(code)]))
}

/// The codes in 16 bytes: all the low halves, then all the high ones.
fn four_bits(bytes: &[u8]) -> [u8; 32] {
    std::array::from_fn(|index| (bytes[index % 16] >> (index / 16 * 4)) & 15)
}

/// The codes in 4 bytes of fifth bits and 16 bytes of the other four.
fn five_bits(bytes: &[u8]) -> [u8; 32] {
    let low = four_bits(&bytes[4..]);
    std::array::from_fn(|index| low[index] | (field(bytes, 1, index) << 4))
}
