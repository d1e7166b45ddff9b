//! The blocks whose codes pick points of a fixed grid, 4 or 8 numbers at a time.
//!
//! A grid's file has a signed byte for each number of each point. `tests/data/gguf/blocks.py` writes them.

use half::f16;

use super::{Factors, field, half_at, word_at};

const IQ1: &[u8; 2048 * 8] = include_bytes!("grids/iq1_s.bin");
const IQ2_XXS: &[u8; 256 * 8] = include_bytes!("grids/iq2_xxs.bin");
const IQ2_XS: &[u8; 512 * 8] = include_bytes!("grids/iq2_xs.bin");
const IQ2_S: &[u8; 1024 * 8] = include_bytes!("grids/iq2_s.bin");
const IQ3_XXS: &[u8; 256 * 4] = include_bytes!("grids/iq3_xxs.bin");
const IQ3_S: &[u8; 512 * 4] = include_bytes!("grids/iq3_s.bin");

/// The point whose index has these low 8 bits and these higher ones.
fn point<const N: usize>(grid: &[u8], low: u8, high: u8) -> [u8; N] {
    grid.as_chunks().0[usize::from(u16::from_le_bytes([low, high]))]
}

/// The codes of a point whose numbers lie one in each `step`. A set bit of `signs` negates its number.
fn signed<const N: usize>(point: [u8; N], step: u8, signs: u8) -> [u8; N] {
    std::array::from_fn(|index| 2 * (point[index] / step) + ((signs >> index) & 1))
}

/// Eight signs from the low seven bits. The last one makes the number of minuses even.
fn with_parity(bits: u32) -> u8 {
    let seven = (bits & 127) as u8;
    seven | (((seven.count_ones() & 1) as u8) << 7)
}

/// The scale and the four bytes of signs that 4 bytes hold for 32 numbers.
fn scale_and_signs(bytes: &[u8]) -> (u8, [u8; 4]) {
    let bits = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
    (1 + 2 * (bytes[3] >> 4), [0, 7, 14, 21].map(|shift| with_parity(bits >> shift)))
}

/// The odd scales that some bytes hold, two each.
fn odd_scales(bytes: &[u8], out: &mut Factors) {
    for (group, scale) in out.scales[..2 * bytes.len()].iter_mut().enumerate() {
        *scale = 1 + 2 * field(bytes, 4, group);
    }
}

pub(super) fn iq3_s(block: &[u8], out: &mut Factors) {
    out.unit = half_at(block, 0);
    odd_scales(&block[106..], out);
    let (lows, high_bits, signs) = (&block[2..66], &block[66..74], &block[74..106]);
    for (index, codes) in out.codes.as_chunks_mut().0.iter_mut().enumerate() {
        *codes = signed::<4>(point(IQ3_S, lows[index], field(high_bits, 1, index)), 2, field(signs, 4, index));
    }
}

pub(super) fn iq3_xxs(block: &[u8], out: &mut Factors) {
    out.unit = half_at(block, 0) / 4.0;
    for (group, codes) in out.codes.as_chunks_mut().0.chunks_exact_mut(8).enumerate() {
        let (scale, signs) = scale_and_signs(&block[66 + 4 * group..]);
        out.scales[group] = scale;
        for (index, codes) in codes.iter_mut().enumerate() {
            *codes = signed::<4>(point(IQ3_XXS, block[2 + 8 * group + index], 0), 8, field(&signs, 4, index));
        }
    }
}

pub(super) fn iq2_s(block: &[u8], out: &mut Factors) {
    out.unit = half_at(block, 0) / 8.0;
    odd_scales(&block[74..], out);
    let (lows, signs, high_bits) = (&block[2..34], &block[34..66], &block[66..74]);
    for (index, codes) in out.codes.as_chunks_mut().0.iter_mut().enumerate() {
        *codes = signed::<8>(point(IQ2_S, lows[index], field(high_bits, 2, index)), 16, signs[index]);
    }
}

pub(super) fn iq2_xs(block: &[u8], out: &mut Factors) {
    out.unit = half_at(block, 0) / 8.0;
    odd_scales(&block[66..], out);
    for (codes, &[low, rest]) in out.codes.as_chunks_mut().0.iter_mut().zip(block[2..66].as_chunks().0) {
        *codes = signed::<8>(point(IQ2_XS, low, rest & 1), 16, with_parity(u32::from(rest >> 1)));
    }
}

pub(super) fn iq2_xxs(block: &[u8], out: &mut Factors) {
    out.unit = half_at(block, 0) / 8.0;
    for (group, codes) in out.codes.as_chunks_mut().0.chunks_exact_mut(4).enumerate() {
        let bytes = &block[2 + 8 * group..];
        let (scale, signs) = scale_and_signs(&bytes[4..]);
        out.scales[group] = scale;
        for (index, codes) in codes.iter_mut().enumerate() {
            *codes = signed::<8>(point(IQ2_XXS, bytes[index], 0), 16, signs[index]);
        }
    }
}

/// The codes of a point of the ternary grid, an eighth lower or higher. Only the low 3 bits of `high` count.
fn shifted(low: u8, high: u8, is_lower: bool) -> [u8; 8] {
    point(IQ1, low, high & 7).map(|number| 2 * number.wrapping_add(1) + u8::from(is_lower))
}

/// The odd scale in the low 3 bits.
fn small_scale(bits: u16) -> u8 {
    1 + 2 * (bits & 7) as u8
}

pub(super) fn iq1_s(block: &[u8], out: &mut Factors) {
    out.unit = half_at(block, 0) / 8.0;
    for (index, codes) in out.codes.as_chunks_mut().0.iter_mut().enumerate() {
        let group = word_at(block, 34 + index / 4 * 2);
        out.scales[index / 4] = small_scale(group >> 12);
        *codes = shifted(block[2 + index], (group >> (index % 4 * 3)) as u8, group >> 15 == 1);
    }
}

pub(super) fn iq1_m(block: &[u8], out: &mut Factors) {
    // Each word has four scales, and a quarter of their unit in its top bits.
    let words = [48, 50, 52, 54].map(|offset| word_at(block, offset));
    out.unit = f16::from_bits(words.iter().rev().fold(0, |bits, word| (bits << 4) | (word >> 12))).to_f32() / 8.0;
    out.scales = std::array::from_fn(|group| small_scale(words[group / 4] >> (group % 4 * 3)));
    for (index, codes) in out.codes.as_chunks_mut().0.iter_mut().enumerate() {
        let high = field(&block[32..48], 4, index);
        *codes = shifted(block[index], high, high >> 3 == 1);
    }
}
