//! Turns weights into numbers, in a kernel.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use super::encoding::{Encoding, Encodings, Field};
use super::{FourRows, OCTET};
use crate::fused::kernels::numbers::{Format, Quad, Words, widen, widen_f16, words};

/// The room for one encoding's table.
const TABLE: usize = 16;

/// The tables of the encodings whose codes index one. Every unit of a cube must call it.
#[cube]
pub(crate) fn levels(#[comptime] encodings: Encodings) -> Shared<[f32]> {
    let count = comptime!(encodings.list().len());
    let mut levels = Shared::<[f32]>::new_slice(comptime!(count * TABLE));
    if comptime!(encodings.list().iter().any(|encoding| !encoding.table().is_empty())) {
        if UNIT_POS == 0 {
            #[unroll]
            for index in 0..count {
                let encoding = comptime!(encodings.list()[index]);
                #[unroll]
                for code in 0..comptime!(encoding.table().len()) {
                    levels[comptime!(index * TABLE + code)] = comptime!(f32::from(encoding.table()[code])).runtime();
                }
            }
        }
        sync_cube();
    }
    levels
}

/// For each of eight neighbouring inputs, its weights in four rows.
#[cube]
pub(crate) fn unpack_octet(
    weights: &[Words],
    levels: &[f32],
    rows: &FourRows,
    octet: usize,
    #[comptime] encodings: Encodings,
) -> Array<Quad> {
    let count = comptime!(encodings.list().len());
    let mut columns = Array::<Quad>::new(OCTET);
    #[unroll]
    for index in 0..count {
        if comptime!(count == 1) {
            unpack_as(weights, levels, rows, octet, &mut columns, index, encodings);
        } else if rows.encoding == comptime!(encodings.list()[index].id()) {
            // All units of a cube take the same branch.
            unpack_as(weights, levels, rows, octet, &mut columns, index, encodings);
        }
    }
    columns
}

#[cube]
fn unpack_as(
    weights: &[Words],
    levels: &[f32],
    rows: &FourRows,
    octet: usize,
    columns: &mut Array<Quad>,
    #[comptime] index: usize,
    #[comptime] encodings: Encodings,
) {
    let encoding = comptime!(encodings.list()[index]);
    if comptime!(encoding.format().is_some()) {
        unpack_floats(weights, rows, octet, columns, comptime!(encoding.format().unwrap()));
    } else {
        unpack_blocks(weights, levels, rows, octet, columns, comptime!(index * TABLE), encoding);
    }
}

#[cube]
fn unpack_floats(
    weights: &[Words],
    rows: &FourRows,
    octet: usize,
    columns: &mut Array<Quad>,
    #[comptime] format: Format,
) {
    let size = comptime!(format.size());
    let lines = comptime!(size / 2);
    let mut loaded = Array::<Words>::new(comptime!(4 * lines));
    #[unroll]
    for row in 0..4usize {
        #[unroll]
        for line in 0..lines {
            loaded[comptime!(row * lines + line)] = weights[rows.start + (row * rows.octets + octet) * lines + line];
        }
    }
    #[unroll]
    for input in 0..OCTET {
        let mut packed = words(0u32);
        #[unroll]
        for row in 0..4usize {
            let word = comptime!((row * OCTET + input) * size / 4);
            packed.insert(row, loaded[comptime!(word / 4)].extract(comptime!(word % 4)));
        }
        columns[input] = widen(packed, comptime!(input % 2 == 1), format);
    }
}

#[cube]
fn unpack_blocks(
    weights: &[Words],
    levels: &[f32],
    rows: &FourRows,
    octet: usize,
    columns: &mut Array<Quad>,
    #[comptime] table: usize,
    #[comptime] encoding: Encoding,
) {
    let mut scale = unit(weights, rows, octet, Field::Units, encoding);
    if comptime!(encoding.plane(Field::Scales).is_some()) {
        let scales = Quad::cast_from(read(weights, rows, octet, 0usize, Field::Scales, encoding));
        scale *= scales - Quad::new(comptime!(encoding.scale_zero()));
    }
    let mut offset = scale * Quad::new(comptime!(-encoding.code_zero()));
    if comptime!(encoding.plane(Field::OffsetUnits).is_some()) {
        offset = unit(weights, rows, octet, Field::OffsetUnits, encoding);
    }
    if comptime!(encoding.plane(Field::Offsets).is_some()) {
        offset *= Quad::cast_from(read(weights, rows, octet, 0usize, Field::Offsets, encoding));
    }

    #[unroll]
    for half in 0..2usize {
        let mut bytes = read(weights, rows, octet, half, Field::LowBits, encoding);
        if comptime!(encoding.plane(Field::HighBits).is_some()) {
            let low_bits = comptime!(encoding.planes()[0].bits as u32);
            bytes |= read(weights, rows, octet, half, Field::HighBits, encoding) << words(low_bits);
        }
        #[unroll]
        for byte in 0..4usize {
            let codes = (bytes >> words(comptime!(8 * byte as u32))) & words(0xffu32);
            if comptime!(encoding.table().is_empty()) {
                columns[comptime!(4 * half + byte)] = fma(Quad::cast_from(codes), scale, offset);
            } else {
                columns[comptime!(4 * half + byte)] = look_up_levels(levels, codes, table) * scale;
            }
        }
    }
}

#[cube]
fn look_up_levels(levels: &[f32], codes: Words, #[comptime] table: usize) -> Quad {
    let mut numbers = Quad::new(0.0f32);
    #[unroll]
    for row in 0..4usize {
        numbers.insert(row, levels[table + codes.extract(row) as usize]);
    }
    numbers
}

#[cube]
fn unit(
    weights: &[Words],
    rows: &FourRows,
    octet: usize,
    #[comptime] field: Field,
    #[comptime] encoding: Encoding,
) -> Quad {
    let packed = read(weights, rows, octet, 0usize, field, encoding);
    let bits = comptime!(encoding.plane(field).unwrap().bits);
    if comptime!(bits == 8) {
        Quad::reinterpret(packed << words(23u32))
    } else if comptime!(bits == 16) {
        widen_f16(packed)
    } else {
        Quad::reinterpret(packed)
    }
}

/// Each row's field for one half of an octet.
#[cube]
fn read(
    weights: &[Words],
    rows: &FourRows,
    octet: usize,
    #[comptime] half: usize,
    #[comptime] field: Field,
    #[comptime] encoding: Encoding,
) -> Words {
    let mut start = rows.start;
    #[unroll]
    for earlier in 0..comptime!(encoding.planes().iter().take_while(|plane| plane.field != field).count()) {
        start += (OCTET * rows.octets).div_ceil(comptime!(encoding.planes()[earlier].inputs_per_word()));
    }
    let plane = comptime!(encoding.plane(field).unwrap());
    let per_word = comptime!(plane.inputs_per_word());
    // Where the two halves share a word, they name it alike, so that it is loaded once.
    let word = weights[start + OCTET * octet / per_word + comptime!(4 * half / per_word)];
    let shift = (OCTET * octet + 4 * half) % per_word / comptime!(Ord::max(plane.span, 4)) * plane.bits;
    (word >> words(shift as u32)) & words(comptime!(plane.mask()))
}
