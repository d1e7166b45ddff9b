//! Lays a file's rows out for the device.

use std::ops::Range;

use decode_checkpoint::{self as checkpoint, BlockType, Factors};
use half::f16;

use super::LINE_BYTES;
use super::encoding::{Encoding, Field, Plane};
use crate::Result;

impl Encoding {
    /// The bytes of some rows of `matrix`, which has this encoding, and of zeros up to a multiple of `together` rows.
    pub(crate) fn read(self, matrix: &checkpoint::Matrix, rows: Range<usize>, together: usize) -> Result<Vec<u8>> {
        let len = rows.len().next_multiple_of(together) / 4 * self.lines(matrix.cols()) * LINE_BYTES;
        let mut bytes = Vec::new();
        match self {
            Self::Floats(_) => matrix.read_rows(rows, &mut bytes)?,
            Self::Blocks(block_type) => {
                matrix.read_blocks(rows, &mut bytes)?;
                bytes = pack(block_type, &bytes, matrix.cols());
            }
        }
        bytes.resize(len, 0);
        Ok(bytes)
    }
}

/// Sorts rows of blocks into planes, four rows at a time.
pub(super) fn pack(block_type: BlockType, blocks: &[u8], inputs: usize) -> Vec<u8> {
    let encoding = Encoding::Blocks(block_type);
    let (planes, stride) = (encoding.planes(), encoding.lines(inputs));
    let rows = blocks.chunks_exact(inputs / block_type.numbers() * block_type.bytes());
    let mut lines = vec![[[0; 4]; 4]; rows.len().div_ceil(4) * stride];
    let (mut factors, mut words) = (Factors::default(), vec![0; stride]);
    for (index, row) in rows.enumerate() {
        words.fill(0);
        for (place, block) in row.chunks_exact(block_type.bytes()).enumerate() {
            block_type.factor(block, &mut factors);
            let mut start = 0;
            for &plane in &planes {
                let fields = block_type.numbers() / plane.span;
                put(plane, planes[0].bits, &factors, place * fields..(place + 1) * fields, &mut words[start..]);
                start += plane.lines(inputs);
            }
        }
        for (line, word) in lines[index / 4 * stride..].iter_mut().zip(&words) {
            line[index % 4] = word.to_le_bytes();
        }
    }
    lines.into_flattened().into_flattened()
}

/// Puts one block's share into a plane's `words`, as the fields at `places`.
fn put(plane: Plane, low_bits: usize, factors: &Factors, places: Range<usize>, words: &mut [u32]) {
    match plane.field {
        Field::LowBits => put_codes(plane, &factors.codes, 0, places, words),
        Field::HighBits => put_codes(plane, &factors.codes, low_bits, places, words),
        Field::Scales => put_fields(plane, factors.scales.map(u32::from), places, words),
        Field::Offsets => put_fields(plane, factors.offsets.map(u32::from), places, words),
        Field::Units => put_fields(plane, [narrowed(factors.unit, plane.bits)], places, words),
        Field::OffsetUnits => put_fields(plane, [narrowed(factors.offset_unit, plane.bits)], places, words),
    }
}

/// Takes the bits of each code from `lowest` on. A block's codes fill whole words.
fn put_codes(plane: Plane, codes: &[u8], lowest: usize, places: Range<usize>, words: &mut [u32]) {
    let (per_word, mask) = (plane.inputs_per_word(), plane.mask());
    for (word, codes) in words[places.start / per_word..].iter_mut().zip(codes[..places.len()].chunks_exact(per_word)) {
        for (index, &four) in codes.as_chunks().0.iter().enumerate() {
            *word |= ((u32::from_le_bytes(four) >> lowest) & mask) << (index * plane.bits);
        }
    }
}

fn put_fields<const N: usize>(plane: Plane, fields: [u32; N], places: Range<usize>, words: &mut [u32]) {
    for (place, field) in places.zip(fields) {
        words[place * plane.bits / 32] |= field << (place * plane.bits % 32);
    }
}

/// It loses nothing, except that MXFP4's two scales below 1e-38 become 0, as they would on most GPUs.
fn narrowed(unit: f32, bits: usize) -> u32 {
    match bits {
        8 => unit.to_bits() >> 23,
        16 => f16::from_f32(unit).to_bits().into(),
        _ => unit.to_bits(),
    }
}
