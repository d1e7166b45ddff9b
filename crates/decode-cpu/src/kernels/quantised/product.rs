//! The loop that every instruction set shares. Each format gets a function of its own, in which it is a constant.

use super::dot::Dot;
use super::pace::Pace;
use super::unpack::{Columns, Group};
use super::{BlockFormat, COLUMNS, InputGroup, Product};
use crate::kernels::lanes::Lanes;

/// Keeps the codes of `VECTORS` vectors of columns in registers at once.
pub(super) fn multiply<L: Lanes, D: Dot<L>, const VECTORS: usize>(lanes: L, dot: D, product: Product<'_>) {
    macro_rules! for_formats {
        ($($format:ident)*) => {
            match product.format {$(
                BlockFormat::$format => dot.run(lanes, #[inline(always)] || {
                    // Split in two, codes of 8 bits take twice the registers.
                    if const { D::SPLITS_BYTES && BlockFormat::$format.bits() == 8 } {
                        stream::<L, D, 1>(lanes, dot, BlockFormat::$format, product)
                    } else {
                        stream::<L, D, VECTORS>(lanes, dot, BlockFormat::$format, product)
                    }
                }),
            )*}
        };
    }
    for_formats!(Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2K Q3K Q4K Q5K Q6K Iq4Nl Iq4Xs Iq3S Mxfp4);
}

/// Runs `$body` for each group of a block. If it `$unrolls`, the group's shifts and offsets become constants.
macro_rules! for_each_group {
    ($format:expr, $unrolls:expr, |$index:ident| $body:block) => {
        if const { $unrolls } {
            for_each_group!(@unrolled $format, $index, $body, 0 1 2 3 4 5 6 7);
        } else {
            for $index in 0..$format.groups() $body
        }
    };
    (@unrolled $format:expr, $index:ident, $body:block, $($group:literal)*) => {$(
        if $group < $format.groups() {
            let $index = $group;
            $body
        }
    )*};
}

/// Whether copies of a loop are worth their time to compile. With narrow vectors they take many minutes.
const fn is_tuned<L: Lanes>() -> bool {
    L::LEN > 4
}

#[inline(always)]
fn stream<L: Lanes, D: Dot<L>, const VECTORS: usize>(lanes: L, dot: D, format: BlockFormat, product: Product<'_>) {
    // Plain decoding gets a copy with no loop over rows, in which nothing has to wait in registers.
    match product.output.len() / 2 {
        1 if const { is_tuned::<L>() } => stream_rows::<L, D, 1>(lanes, dot, format, 1, product),
        rows => stream_rows::<L, D, VECTORS>(lanes, dot, format, rows, product),
    }
}

/// Unpacks each group of weights once, and passes every row by it. The sums stay in the first-level cache: a load and
/// a store hide behind eight products, and so any number of rows can share the unpacking.
#[inline(always)]
fn stream_rows<L: Lanes, D: Dot<L>, const VECTORS: usize>(
    lanes: L,
    dot: D,
    format: BlockFormat,
    rows: usize,
    product: Product<'_>,
) {
    let Product { panel, mut inputs, output, .. } = product;
    let (low, high) = output[..2 * rows].split_at_mut(rows);
    for (position, block) in panel.steps().enumerate() {
        let columns = Columns::new(lanes, format, block);
        let mut pace = Pace::new(panel, format, position, rows, L::LEN);
        let block_inputs;
        (block_inputs, inputs) = inputs.split_at(format.groups() * rows);
        for_each_group!(format, is_tuned::<L>(), |index| {
            let inputs = &block_inputs[index * rows..][..rows];
            for first in (0..COLUMNS).step_by(VECTORS * L::LEN) {
                let mut weights = [Group::zero(lanes); VECTORS];
                for (vector, weights) in weights.iter_mut().enumerate() {
                    pace.before_unpacking();
                    *weights = columns.starting_at(first + vector * L::LEN).unpack(format, index, D::SIGNED);
                }
                for ((input, low), high) in inputs.iter().zip(&mut *low).zip(&mut *high) {
                    for (vector, weights) in weights.iter().enumerate() {
                        pace.before_multiplying();
                        let column = first + vector * L::LEN;
                        let line = if column < 16 { &mut *low } else { &mut *high };
                        let sums = &mut line.0[column % 16..];
                        let sum = add_group(lanes, dot, format, weights, input, lanes.load_floats(sums));
                        lanes.store_floats(sum, sums);
                    }
                }
            }
        });
    }
}

#[inline(always)]
fn add_group<L: Lanes, D: Dot<L>>(
    lanes: L,
    dot: D,
    format: BlockFormat,
    weights: &Group<L>,
    input: &InputGroup,
    mut sum: L::Floats,
) -> L::Floats {
    let (bits, input_scale) = (format.bits(), lanes.splat_float(input.scale));
    let start = match format {
        BlockFormat::Q8_0 | BlockFormat::Iq4Nl | BlockFormat::Iq4Xs if D::SIGNED => 0,
        BlockFormat::Q8_0 | BlockFormat::Iq4Nl | BlockFormat::Iq4Xs => input.less_128,
        BlockFormat::Q4_0 => input.less_8,
        BlockFormat::Q5_0 | BlockFormat::Iq3S | BlockFormat::Mxfp4 => input.less_16,
        BlockFormat::Q4_1 | BlockFormat::Q5_1 | BlockFormat::Q4K | BlockFormat::Q5K => {
            sum = lanes.multiply_add(weights.offsets[0], lanes.splat_float(input.total), sum);
            0
        }
        BlockFormat::Q2K | BlockFormat::Q3K | BlockFormat::Q6K => {
            return lanes.multiply_add(by_halves(lanes, dot, format, weights, input), input_scale, sum);
        }
    };
    let products = dot.dot(lanes, bits, lanes.splat(start), &weights.codes, &input.codes);
    lanes.multiply_add(lanes.to_floats(products), lanes.multiply(weights.scales[0], input_scale), sum)
}

/// The product of a group whose halves have scales of their own, in units of the input's scale.
#[inline(always)]
fn by_halves<L: Lanes, D: Dot<L>>(
    lanes: L,
    dot: D,
    format: BlockFormat,
    weights: &Group<L>,
    input: &InputGroup,
) -> L::Floats {
    let starts = match format {
        BlockFormat::Q6K => input.less_32,
        BlockFormat::Q3K => [input.less_32[0] / 8, input.less_32[1] / 8],
        _ => [0; 2],
    };
    let low = dot.dot(lanes, format.bits(), lanes.splat(starts[0]), &weights.codes[..4], &input.codes[..4]);
    let high = dot.dot(lanes, format.bits(), lanes.splat(starts[1]), &weights.codes[4..], &input.codes[4..]);
    let low = lanes.multiply(lanes.to_floats(low), weights.scales[0]);
    let mut product = lanes.multiply_add(lanes.to_floats(high), weights.scales[1], low);
    if format == BlockFormat::Q2K {
        for (&offset, less_32) in weights.offsets.iter().zip(input.less_32) {
            product = lanes.multiply_add(offset, lanes.splat_float((less_32 / -32) as f32), product);
        }
    }
    product
}
