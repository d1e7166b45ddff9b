//! The loop that every instruction set shares. Each format gets a function of its own, in which it is a constant.

use super::dot::{Dot, Sums};
use super::header::Header;
use super::pace::Pace;
use super::unpack::{Block, Group};
use super::{BlockFormat, COLUMNS, InputGroup, Product, with_constant_format};
use crate::activations::Line;
use crate::kernels::lanes::Lanes;

/// Keeps the codes of `VECTORS` vectors of columns in registers, and multiplies them by `ROWS` rows at once.
pub(super) fn multiply<L: Lanes, D: Dot<L>, const VECTORS: usize, const ROWS: usize>(
    lanes: L,
    dot: D,
    product: Product<'_>,
) {
    with_constant_format!(product.format, FORMAT => match product.output {
        // Plain decoding gets a copy with no loop over rows, in which the sums stay in registers.
        [low, high] => dot.run(lanes, #[inline(always)] || {
            let mut sums = [*low, *high];
            stream::<L, D, 1, 1>(lanes, dot, FORMAT, Product { output: &mut sums, ..product });
            [*low, *high] = sums;
        }),
        _ => dot.run(lanes, #[inline(always)] || {
            // Split in two, codes of 8 bits take twice the registers.
            if const { D::SPLITS_BYTES && FORMAT.bits() == 8 } {
                stream::<L, D, 1, 1>(lanes, dot, FORMAT, product);
            } else {
                stream::<L, D, VECTORS, ROWS>(lanes, dot, FORMAT, product);
            }
        }),
    });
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
            let group;
            (group, inputs) = inputs.split_at(rows);
            for pass in 0..COLUMNS / width {
                let first = pass * width;
                let mut weights = [Group::zero(lanes); VECTORS];
                for vector in 0..VECTORS {
                    pace.ask();
                    weights[vector].unpack::<D>(lanes, format, block, &header, index, first + vector * L::LEN);
                }
                // Where one pass takes all the columns, its unpacking leaves rounds to be made between the rows.
                for tile in 0..rows / ROWS {
                    add_tile::<L, D, VECTORS, ROWS>(lanes, dot, format, &weights, group, [low, high], (tile, first));
                    if width == COLUMNS {
                        pace.ask();
                    }
                }
                for row in rows / ROWS * ROWS..rows {
                    add_tile::<L, D, VECTORS, 1>(lanes, dot, format, &weights, group, [low, high], (row, first));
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

/// Adds the products of `weights`, whose columns start at `first`, with the `ROWS` rows of the tile numbered `tile`.
#[inline(always)]
fn add_tile<L: Lanes, D: Dot<L>, const VECTORS: usize, const ROWS: usize>(
    lanes: L,
    dot: D,
    format: BlockFormat,
    weights: &[Group<L>; VECTORS],
    inputs: &[InputGroup],
    [low, high]: [&mut [Line]; 2],
    (tile, first): (usize, usize),
) {
    let inputs = &inputs.as_chunks::<ROWS>().0[tile];
    let sums = dot.sums(lanes, format, weights, inputs);
    for vector in 0..VECTORS {
        let column = first + vector * L::LEN;
        let lines = &mut (if column < 16 { &mut *low } else { &mut *high }).as_chunks_mut::<ROWS>().0[tile];
        for row in 0..ROWS {
            let output = &mut lines[row].0[column % 16..];
            add_group::<L, D>(lanes, format, &weights[vector], sums[row][vector], &inputs[row], output);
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
