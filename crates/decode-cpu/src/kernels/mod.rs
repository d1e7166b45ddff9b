//! The SIMD inner loops.
//!
//! Each output is summed by one lane, in the order of its inputs. Its bits therefore do not depend on how many rows
//! share the registers, on the vector width, or on the thread that computes it.

pub(crate) mod attention;
mod convolve;
mod formats;
mod halves;
mod lanes;
mod matmul;
mod normalise;
mod pointwise;
mod prefetch;
pub(crate) mod quantised;
pub(crate) mod recur;

pub(crate) use convolve::{Filter, Tapped, convolve};
use fearless_simd::f32x16;
use fearless_simd::prelude::*;
pub(crate) use formats::Format;
pub(crate) use lanes::Vectors;
pub(crate) use matmul::{STEP_INPUTS, multiply_panel, panel_columns};
pub(crate) use normalise::{Normalisation, dot, normalise, normalise_head};
pub(crate) use pointwise::{LEAST_EXPONENT, Nonlinearity, activate, add_scaled, scale_and_cap};

/// Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
pub(crate) const ROUND: f32 = 12_582_912.0;

/// Adds the lanes by halving, in the same order at every vector width.
#[inline(always)]
fn sum_lanes<S: Simd>(lanes: f32x16<S>) -> f32 {
    let (low, high) = lanes.split();
    let (low, high) = (low + high).split();
    let [a, b, c, d] = (low + high).to_array();
    (a + b) + (c + d)
}

/// Splits `rows` into the fewest tiles of nearly equal height, at most `$max`, and runs `$body` for each with `$first`
/// its first row and `$R` its height, as a constant for a generic function.
///
/// Sums stay in registers only if they are walked by reference: moving the array copies it through the stack.
macro_rules! for_each_height {
    ($rows:expr, $max:expr, |$first:ident, $R:ident| $body:expr) => {{
        let rows: std::ops::Range<usize> = $rows;
        let (mut $first, mut tiles) = (rows.start, rows.len().div_ceil($max));
        while tiles > 0 {
            let height = (rows.end - $first).div_ceil(tiles);
            $crate::kernels::for_each_height!(@pick height, $max, $R, $body, 1 2 3 4 5 6 7 8 9 10 11 12);
            ($first, tiles) = ($first + height, tiles - 1);
        }
    }};
    (@pick $height:ident, $max:expr, $R:ident, $body:expr, $($rows:literal)*) => {
        match $height {
            $($rows => {
                const $R: usize = $rows;
                if const { $R <= $max } {
                    $body
                }
            })*
            _ => unreachable!("no tile is higher than the limit"),
        }
    };
}
use for_each_height;

/// Hides a loop's count from the compiler. Unrolled, the loop's prefetches would be bunched together and stall.
#[inline(always)]
fn not_unrolled(count: usize) -> usize {
    std::hint::black_box(count)
}
