//! The loop that every instruction set shares. Each format gets a function of its own, in which it is a constant.

use super::dot::{Dot, Sums};
use super::header::Header;
use super::pace::Pace;
use super::unpack::{Block, Group};
use super::{BlockFormat, COLUMNS, InputGroup, Product};
use crate::activations::Line;
use crate::kernels::lanes::Lanes;

/// Keeps the codes of `VECTORS` vectors of columns in registers, and multiplies them by `ROWS` rows at once.
pub(super) fn multiply<L: Lanes, D: Dot<L>, const VECTORS: usize, const ROWS: usize>(
    lanes: L,
    dot: D,
    product: Product<'_>,
) {
    macro_rules! for_formats {
        ($($format:ident)*) => {
            match product.format {$(
                // Plain decoding gets a copy with no loop over rows, in which the sums stay in registers.
                BlockFormat::$format if product.output.len() == 2 => dot.run(lanes, #[inline(always)] || {
                    let mut sums = [product.output[0], product.output[1]];
                    stream::<L, D, 1, 1>(lanes, dot, BlockFormat::$format, Product { output: &mut sums, ..product });
                    product.output.copy_from_slice(&sums);
                }),
                BlockFormat::$format => dot.run(lanes, #[inline(always)] || {
                    // Split in two, codes of 8 bits take twice the registers.
                    if const { D::SPLITS_BYTES && BlockFormat::$format.bits() == 8 } {
                        stream::<L, D, 1, 1>(lanes, dot, BlockFormat::$format, product)
                    } else {
                        stream::<L, D, VECTORS, ROWS>(lanes, dot, BlockFormat::$format, product)
                    }
                }),
            )*}
        };
    }
    for_formats!(Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2K Q3K Q4K Q5K Q6K Iq4Nl Iq4Xs Iq3S Mxfp4);
}

/// Unpacks each group of weights once, and passes every row by it. The sums stay in the first-level cache: a load and
/// a store hide behind eight products, and so any number of rows can share the unpacking.
#[inline(always)]
fn stream<L: Lanes, D: Dot<L>, const VECTORS: usize, const ROWS: usize>(
    lanes: L,
    dot: D,
    format: BlockFormat,
    product: Product<'_>,
) {
    let Product { panel, mut inputs, output, .. } = product;
    let (rows, width) = (output.len() / 2, VECTORS * L::LEN);
    let (low, high) = output[..2 * rows].split_at_mut(rows);
    let (mut header, mut pace) = (Header::new(), Pace::new(panel, format));
    for step in 0..panel.len() {
        let block = Block::new(format, panel.step(step));
        if format.is_long() {
            for vector in 0..COLUMNS / L::LEN {
                let factors = header.read(lanes, format, block, vector * L::LEN);
                rescale(lanes, factors, if vector * L::LEN < 16 { low } else { high }, vector * L::LEN);
            }
        }
        for index in 0..format.groups() {
            let group_inputs;
            (group_inputs, inputs) = inputs.split_at(rows);
            for pass in 0..COLUMNS / width {
                let first = pass * width;
                let mut weights = [Group::zero(lanes); VECTORS];
                for vector in 0..VECTORS {
                    pace.ask();
                    weights[vector].unpack::<D>(lanes, format, block, &header, index, first + vector * L::LEN);
                }
                let mut row = 0;
                while ROWS > 1 && row + ROWS <= rows {
                    add_rows::<L, D, VECTORS, ROWS>(
                        lanes,
                        dot,
                        format,
                        &weights,
                        group_inputs,
                        [low, high],
                        (row, first),
                    );
                    row += ROWS;
                    if width == COLUMNS {
                        pace.ask();
                    }
                }
                for row in row..rows {
                    add_rows::<L, D, VECTORS, 1>(lanes, dot, format, &weights, group_inputs, [low, high], (row, first));
                    if width == COLUMNS {
                        pace.ask();
                    }
                }
            }
            pace.finish_group();
        }
    }
    if format.is_long() {
        for vector in 0..COLUMNS / L::LEN {
            let units = lanes.load_floats(&header.units[vector * L::LEN..]);
            rescale(lanes, units, if vector * L::LEN < 16 { low } else { high }, vector * L::LEN);
        }
    }
}

/// Multiplies every row's sums for the vector of columns that starts at `first`.
#[inline(always)]
fn rescale<L: Lanes>(lanes: L, factors: L::Floats, output: &mut [Line], first: usize) {
    for line in output {
        let sums = &mut line.0[first % 16..];
        lanes.store_floats(lanes.multiply(lanes.load_floats(sums), factors), sums);
    }
}

/// Adds the products of `weights` with `ROWS` rows to their lines of `output`, from the given row and column on.
#[inline(always)]
fn add_rows<L: Lanes, D: Dot<L>, const VECTORS: usize, const ROWS: usize>(
    lanes: L,
    dot: D,
    format: BlockFormat,
    weights: &[Group<L>; VECTORS],
    inputs: &[InputGroup],
    [low, high]: [&mut [Line]; 2],
    (first_row, first_column): (usize, usize),
) {
    let inputs: &[InputGroup; ROWS] = &inputs[first_row..first_row + ROWS].as_chunks().0[0];
    let sums = dot.sums(lanes, format, weights, inputs);
    for vector in 0..VECTORS {
        let column = first_column + vector * L::LEN;
        let lines = &mut (if column < 16 { &mut *low } else { &mut *high })[first_row..first_row + ROWS];
        for row in 0..ROWS {
            add_group::<L, D>(
                lanes,
                format,
                &weights[vector],
                sums[row][vector],
                &inputs[row],
                &mut lines[row].0[column % 16..],
            );
        }
    }
}

/// The only rounding of a product is here, in the same order on every instruction set.
#[inline(always)]
fn add_group<L: Lanes, D: Dot<L>>(
    lanes: L,
    format: BlockFormat,
    weights: &Group<L>,
    sums: Sums<L>,
    input: &InputGroup,
    output: &mut [f32],
) {
    let (mut sum, mut scale) = (lanes.load_floats(output), lanes.splat_float(input.scale));
    if format.has_offsets() {
        sum = lanes.multiply_add(weights.offsets[0], lanes.splat_float(input.totals[0]), sum);
        if format.scales_halves() {
            sum = lanes.multiply_add(weights.offsets[1], lanes.splat_float(input.totals[1]), sum);
        }
    }
    if !format.is_long() {
        scale = lanes.multiply(weights.scale, scale);
    }
    lanes.store_floats(lanes.multiply_add(D::total(lanes, format, sums, &weights.scales), scale, sum), output);
}
