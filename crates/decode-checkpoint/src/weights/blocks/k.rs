//! The blocks of 256 numbers, in groups with small scales of their own.

use super::simple::{IQ4_LEVELS, levels};
use super::{field, half_at};

/// Two bits of number `index`. Each half of a block spreads over 32 bytes.
fn two_bits(bytes: &[u8], index: usize) -> u8 {
    (bytes[index / 128 * 32 + index % 32] >> (index % 128 / 32 * 2)) & 3
}

pub(super) fn q2_k(block: &[u8], values: &mut Vec<f32>) {
    let (groups, codes, scale_unit, offset_unit) = (&block[..16], &block[16..], half_at(block, 80), half_at(block, 82));
    values.extend((0..256).map(|index| {
        let (scale, offset) = (groups[index / 16] & 15, groups[index / 16] >> 4);
        scale_unit * f32::from(scale) * f32::from(two_bits(codes, index)) - offset_unit * f32::from(offset)
    }));
}

pub(super) fn q3_k(block: &[u8], values: &mut Vec<f32>) {
    let (third_bits, low_bits, packed, unit) = (&block[..32], &block[32..96], &block[96..108], half_at(block, 108));
    for group in 0..16 {
        let (low, high) = (packed[group % 8] >> (group / 8 * 4), packed[8 + group % 4] >> (group / 4 * 2));
        let scale = unit * (f32::from((low & 15) | ((high & 3) << 4)) - 32.0);
        values.extend((16 * group..16 * (group + 1)).map(|index| {
            let third = (third_bits[index % 32] >> (index / 32)) & 1;
            scale * (f32::from(two_bits(low_bits, index) | (third << 2)) - 4.0)
        }));
    }
}

pub(super) fn q4_k(block: &[u8], values: &mut Vec<f32>) {
    groups_with_offsets(&block[..16], &[0; 32], &block[16..], values);
}

pub(super) fn q5_k(block: &[u8], values: &mut Vec<f32>) {
    groups_with_offsets(&block[..16], &block[16..48], &block[48..], values);
}

/// `head` has the units of scales and offsets, then 12 bytes of those of the groups.
fn groups_with_offsets(head: &[u8], fifth_bits: &[u8], low_bits: &[u8], values: &mut Vec<f32>) {
    let (scale_unit, offset_unit, packed) = (half_at(head, 0), half_at(head, 2), &head[4..]);
    for group in 0..8 {
        // The first four groups take six bits of a byte each, and the last four take the two bits left over.
        let (scale, offset) = if group < 4 {
            (packed[group] & 63, packed[group + 4] & 63)
        } else {
            let low = packed[group + 4];
            ((low & 15) | (packed[group - 4] >> 6 << 4), (low >> 4) | (packed[group] >> 6 << 4))
        };
        let (scale, offset) = (scale_unit * f32::from(scale), offset_unit * f32::from(offset));
        values.extend(low_bits[group / 2 * 32..][..32].iter().zip(fifth_bits).map(|(low, fifth)| {
            let code = ((low >> (group % 2 * 4)) & 15) | (((fifth >> group) & 1) << 4);
            scale * f32::from(code) - offset
        }));
    }
}

/// Each half of a block spreads over 64 bytes of low bits.
pub(super) fn q6_k(block: &[u8], values: &mut Vec<f32>) {
    let (low_bits, high_bits, scales, unit) = (&block[..128], &block[128..192], &block[192..208], half_at(block, 208));
    values.extend((0..256).map(|index| {
        let low = (low_bits[index / 128 * 64 + index % 64] >> (index % 128 / 64 * 4)) & 15;
        let code = low | (two_bits(high_bits, index) << 4);
        unit * f32::from(scales[index / 16] as i8) * (f32::from(code) - 32.0)
    }));
}

pub(super) fn iq4_xs(block: &[u8], values: &mut Vec<f32>) {
    let unit = half_at(block, 0);
    for (group, codes) in block[8..].chunks_exact(16).enumerate() {
        let scale = field(&block[4..8], 4, group) | (field(&block[2..4], 2, group) << 4);
        values.extend(levels(codes, &IQ4_LEVELS, unit * (f32::from(scale) - 32.0)));
    }
}
