//! Makes GGML's blocks from weights that are stored otherwise. It rounds as `llama-quantize` does.

use decode_checkpoint::BlockType;
use fearless_simd::{Level, dispatch};
use half::f16;

use crate::Quantization;
use crate::kernels::quantised::GROUP;

/// Appends the blocks of one row to `blocks`. Zeros fill the last one.
pub(super) fn quantise_row(level: Level, quantization: Quantization, row: &[f32], blocks: &mut Vec<u8>) {
    let (whole, tail) = row.as_chunks::<GROUP>();
    let mut padded = [0.0; GROUP];
    padded[..tail.len()].copy_from_slice(tail);
    let padded = (!tail.is_empty()).then_some(&padded);
    // The loops are plain, and the compiler vectorises them for the level.
    dispatch!(level, _simd => {
        for weights in whole.iter().chain(padded) {
            match quantization {
                Quantization::Q8_0 => blocks.extend_from_slice(&q8_0(weights)),
                Quantization::Q4_0 => blocks.extend_from_slice(&q4_0(weights)),
            }
        }
    });
}

/// Replaces `row` with the numbers that Q8_0 keeps of it.
pub(crate) fn round_to_q8_0(level: Level, row: &mut Vec<f32>) {
    let (len, mut blocks) = (row.len(), Vec::new());
    quantise_row(level, Quantization::Q8_0, row, &mut blocks);
    row.clear();
    BlockType::Q8_0.dequantize(&blocks, row);
    row.truncate(len);
}

#[inline(always)]
fn q8_0(weights: &[f32; GROUP]) -> [u8; BlockType::Q8_0.bytes()] {
    let (mut block, inverse) = with_scale(peak(weights) / 127.0);
    for (code, weight) in block[2..].iter_mut().zip(weights) {
        *code = low_byte((weight * inverse).round());
    }
    block
}

#[inline(always)]
fn q4_0(weights: &[f32; GROUP]) -> [u8; BlockType::Q4_0.bytes()] {
    // The weight of greatest magnitude gets the code for -8, which has no opposite.
    let peak = peak(weights);
    let mut at_peak = 0_u32;
    for (index, weight) in weights.iter().enumerate() {
        at_peak |= u32::from(weight.abs() == peak) << index;
    }
    let signed_peak = weights.get(at_peak.trailing_zeros() as usize).unwrap_or(&peak);
    let (mut block, inverse) = with_scale(signed_peak / -8.0);
    let mut codes = [0; GROUP];
    for (code, weight) in codes.iter_mut().zip(weights) {
        *code = low_byte((weight * inverse + 8.5).floor()).min(15);
    }
    for (index, pair) in block[2..].iter_mut().enumerate() {
        *pair = codes[index] | (codes[index + GROUP / 2] << 4);
    }
    block
}

/// The greatest magnitude, or NaN if there is one: as integers, magnitudes keep their order and NaN is the greatest.
#[inline(always)]
fn peak(weights: &[f32; GROUP]) -> f32 {
    let mut greatest = 0;
    for weight in weights {
        greatest = weight.abs().to_bits().max(greatest);
    }
    f32::from_bits(greatest)
}

/// A block that starts with `scale`, and what turns a weight into its code.
#[inline(always)]
fn with_scale<const BYTES: usize>(scale: f32) -> ([u8; BYTES], f32) {
    let mut block = [0; BYTES];
    block[..2].copy_from_slice(&f16::from_f32(scale).to_le_bytes());
    (block, if scale == 0.0 { 0.0 } else { scale.recip() })
}

/// The low byte of a whole number. A cast would saturate, which does not vectorise.
#[inline(always)]
fn low_byte(whole: f32) -> u8 {
    (whole + crate::kernels::ROUND).to_bits() as u8
}
