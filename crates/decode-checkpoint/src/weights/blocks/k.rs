//! The blocks of 256 numbers, in groups with small scales of their own.

use super::simple::{four_bits, plus_128};
use super::{Factors, field, half_at};

/// Puts `width` more bits into each code, from bit `place` on. Each 32 bytes give their lowest bits to 32 codes, their
/// next bits to the next 32, and so on.
fn add_bits(bytes: &[u8], width: usize, place: usize, codes: &mut [u8; 256]) {
    for (run, codes) in codes.chunks_exact_mut(32).enumerate() {
        let (bytes, shift) = (&bytes[run * width / 8 * 32..][..32], run * width % 8);
        for (code, byte) in codes.iter_mut().zip(bytes) {
            *code |= ((byte >> shift) & ((1 << width) - 1)) << place;
        }
    }
}

/// The low four bits of all codes, from runs of `run` bytes.
fn low_bits(bytes: &[u8], run: usize, codes: &mut [u8; 256]) {
    for (bytes, codes) in bytes.chunks_exact(run).zip(codes.chunks_exact_mut(2 * run)) {
        four_bits(bytes, codes);
    }
}

pub(super) fn q2_k(block: &[u8], out: &mut Factors) {
    (out.unit, out.offset_unit) = (half_at(block, 80), -half_at(block, 82));
    for (group, byte) in block[..16].iter().enumerate() {
        (out.scales[group], out.offsets[group]) = (byte & 15, byte >> 4);
    }
    out.codes.fill(0);
    add_bits(&block[16..80], 2, 0, &mut out.codes);
}

pub(super) fn q3_k(block: &[u8], out: &mut Factors) {
    out.unit = half_at(block, 108);
    let packed = &block[96..108];
    for (group, scale) in out.scales.iter_mut().enumerate() {
        let (low, high) = (packed[group % 8] >> (group / 8 * 4), packed[8 + group % 4] >> (group / 4 * 2));
        *scale = (low & 15) | ((high & 3) << 4);
    }
    out.codes.fill(0);
    add_bits(&block[32..96], 2, 0, &mut out.codes);
    add_bits(&block[..32], 1, 2, &mut out.codes);
}

pub(super) fn q4_k(block: &[u8], out: &mut Factors) {
    groups_with_offsets(&block[..16], out);
    low_bits(&block[16..], 32, &mut out.codes);
}

pub(super) fn q5_k(block: &[u8], out: &mut Factors) {
    groups_with_offsets(&block[..16], out);
    low_bits(&block[48..], 32, &mut out.codes);
    add_bits(&block[16..48], 1, 4, &mut out.codes);
}

/// `head` has the units of scales and offsets, then 12 bytes of those of the groups.
fn groups_with_offsets(head: &[u8], out: &mut Factors) {
    (out.unit, out.offset_unit) = (half_at(head, 0), -half_at(head, 2));
    let packed = &head[4..];
    for group in 0..8 {
        // The first four groups take six bits of a byte each, and the last four take the two bits left over.
        (out.scales[group], out.offsets[group]) = if group < 4 {
            (packed[group] & 63, packed[group + 4] & 63)
        } else {
            let low = packed[group + 4];
            ((low & 15) | (packed[group - 4] >> 6 << 4), (low >> 4) | (packed[group] >> 6 << 4))
        };
    }
}

pub(super) fn q6_k(block: &[u8], out: &mut Factors) {
    out.unit = half_at(block, 208);
    plus_128(&block[192..208], &mut out.scales);
    low_bits(&block[..128], 64, &mut out.codes);
    add_bits(&block[128..192], 2, 4, &mut out.codes);
}

pub(super) fn iq4_xs(block: &[u8], out: &mut Factors) {
    out.unit = half_at(block, 0);
    for (group, scale) in out.scales[..8].iter_mut().enumerate() {
        *scale = field(&block[4..8], 4, group) | (field(&block[2..4], 2, group) << 4);
    }
    low_bits(&block[8..], 16, &mut out.codes);
}
