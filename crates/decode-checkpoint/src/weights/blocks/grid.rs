//! The blocks whose codes pick points of a fixed grid, 4 or 8 numbers at a time.
//!
//! A grid's file has a signed byte for each number of each point. `tests/data/gguf/blocks.py` writes them.

use half::f16;

use super::{field, half_at, word_at};

const IQ1: &[u8; 2048 * 8] = include_bytes!("grids/iq1_s.bin");
const IQ2_XXS: &[u8; 256 * 8] = include_bytes!("grids/iq2_xxs.bin");
const IQ2_XS: &[u8; 512 * 8] = include_bytes!("grids/iq2_xs.bin");
const IQ2_S: &[u8; 1024 * 8] = include_bytes!("grids/iq2_s.bin");
const IQ3_XXS: &[u8; 256 * 4] = include_bytes!("grids/iq3_xxs.bin");
const IQ3_S: &[u8; 512 * 4] = include_bytes!("grids/iq3_s.bin");

/// The point whose index has these low 8 bits and these higher ones.
fn point<const N: usize>(grid: &[u8], low: u8, high: u8) -> [f32; N] {
    grid.as_chunks().0[usize::from(u16::from_le_bytes([low, high]))].map(|level| f32::from(level as i8))
}

/// A set bit of `signs` negates its number.
fn signed<const N: usize>(point: [f32; N], signs: u8, scale: f32) -> [f32; N] {
    std::array::from_fn(|index| scale * if (signs >> index) & 1 == 1 { -point[index] } else { point[index] })
}

/// Eight signs from the low seven bits. The last one makes the number of minuses even.
fn with_parity(bits: u32) -> u8 {
    let seven = (bits & 127) as u8;
    seven | (((seven.count_ones() & 1) as u8) << 7)
}

/// The scale and the four bytes of signs that 4 bytes hold for 32 numbers.
fn scale_and_signs(bytes: &[u8]) -> (f32, [u8; 4]) {
    let bits = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
    (0.5 + (bits >> 28) as f32, [0, 7, 14, 21].map(|shift| with_parity(bits >> shift)))
}

pub(super) fn iq3_s(block: &[u8], values: &mut Vec<f32>) {
    let (unit, high_bits, signs, scales) = (half_at(block, 0), &block[66..74], &block[74..106], &block[106..]);
    for (index, &low) in block[2..66].iter().enumerate() {
        let scale = unit * f32::from(1 + 2 * field(scales, 4, index / 8));
        values.extend(signed::<4>(point(IQ3_S, low, field(high_bits, 1, index)), field(signs, 4, index), scale));
    }
}

pub(super) fn iq3_xxs(block: &[u8], values: &mut Vec<f32>) {
    for (codes, packed) in block[2..66].chunks_exact(8).zip(block[66..].chunks_exact(4)) {
        let (scale, signs) = scale_and_signs(packed);
        let scale = half_at(block, 0) * scale * 0.5;
        for (index, &code) in codes.iter().enumerate() {
            values.extend(signed::<4>(point(IQ3_XXS, code, 0), field(&signs, 4, index), scale));
        }
    }
}

pub(super) fn iq2_s(block: &[u8], values: &mut Vec<f32>) {
    let (unit, signs, high_bits, scales) = (half_at(block, 0), &block[34..66], &block[66..74], &block[74..]);
    for (index, &low) in block[2..34].iter().enumerate() {
        let scale = unit * (0.5 + f32::from(field(scales, 4, index / 2))) * 0.25;
        values.extend(signed::<8>(point(IQ2_S, low, field(high_bits, 2, index)), signs[index], scale));
    }
}

pub(super) fn iq2_xs(block: &[u8], values: &mut Vec<f32>) {
    let (unit, scales) = (half_at(block, 0), &block[66..]);
    for (index, &[low, rest]) in block[2..66].as_chunks().0.iter().enumerate() {
        let scale = unit * (0.5 + f32::from(field(scales, 4, index / 2))) * 0.25;
        values.extend(signed::<8>(point(IQ2_XS, low, rest & 1), with_parity(u32::from(rest >> 1)), scale));
    }
}

pub(super) fn iq2_xxs(block: &[u8], values: &mut Vec<f32>) {
    for group in block[2..].chunks_exact(8) {
        let (scale, signs) = scale_and_signs(&group[4..]);
        let scale = half_at(block, 0) * scale * 0.25;
        for (&code, signs) in group[..4].iter().zip(signs) {
            values.extend(signed::<8>(point(IQ2_XXS, code, 0), signs, scale));
        }
    }
}

/// A point of the ternary grid, an eighth lower or higher. Only the low 3 bits of `high` and `scale` count.
fn shifted(low: u8, high: u16, is_lower: bool, unit: f32, scale: u16) -> [f32; 8] {
    let (shift, scale) = (if is_lower { -0.125 } else { 0.125 }, unit * f32::from(2 * (scale & 7) + 1));
    point(IQ1, low, (high & 7) as u8).map(|level| scale * (level + shift))
}

pub(super) fn iq1_s(block: &[u8], values: &mut Vec<f32>) {
    for (index, &low) in block[2..34].iter().enumerate() {
        let group = word_at(block, 34 + index / 4 * 2);
        values.extend(shifted(low, group >> (index % 4 * 3), group >> 15 == 1, half_at(block, 0), group >> 12));
    }
}

pub(super) fn iq1_m(block: &[u8], values: &mut Vec<f32>) {
    // Each word has four scales, and a quarter of their unit in its top bits.
    let words = [48, 50, 52, 54].map(|offset| word_at(block, offset));
    let unit = f16::from_bits(words.iter().rev().fold(0, |bits, word| (bits << 4) | (word >> 12))).to_f32();
    for (index, &low) in block[..32].iter().enumerate() {
        let (high, scale) = (field(&block[32..48], 4, index), words[index / 8] >> (index / 2 % 4 * 3));
        values.extend(shifted(low, high.into(), high >> 3 == 1, unit, scale));
    }
}
