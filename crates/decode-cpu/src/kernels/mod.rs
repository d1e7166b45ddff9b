//! The SIMD inner loops.
//!
//! Each output is summed by one lane, in the order of its inputs. Its bits therefore do not depend on how many rows
//! share the registers, on the vector width, or on the thread that computes it.

mod attend;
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

pub(crate) use attend::{SEGMENT, Span, score_panel, softmax, weigh_values};
pub(crate) use convolve::{Filter, Tapped, convolve};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
pub(crate) use formats::Format;
pub(crate) use lanes::Vectors;
pub(crate) use matmul::{STEP_INPUTS, multiply_panel, panel_columns};
pub(crate) use normalise::{Normalisation, dot, normalise, normalise_head};
pub(crate) use pointwise::{LEAST_EXPONENT, Nonlinearity, activate, add_scaled, scale_and_cap};

/// Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
pub(crate) const ROUND: f32 = 12_582_912.0;

/// The columns of one panel of the cache at this level: two vectors of 16 where the registers hold that many sums, or else one.
pub(crate) fn panel_width(level: Level) -> usize {
    #[inline(always)]
    fn of<S: Simd>(_: S) -> usize {
        if S::f32s::LEN == 16 { 32 } else { 16 }
    }
    dispatch!(level, simd => of(simd))
}

/// Adds the lanes by halving, in the same order at every vector width.
#[inline(always)]
fn sum_lanes<S: Simd>(lanes: f32x16<S>) -> f32 {
    let (low, high) = lanes.split();
    let (low, high) = (low + high).split();
    let [a, b, c, d] = (low + high).to_array();
    (a + b) + (c + d)
}

/// The most queries whose sums for one panel of the cache fit in registers. On AVX2 a sixth spills.
const fn max_rows<S: Simd>() -> usize {
    match S::f32s::LEN {
        16 => 12,
        8 => 5,
        _ if cfg!(target_arch = "aarch64") => 5,
        _ => 2,
    }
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
            super::for_each_height!(@pick height, $max, $R, $body, 1 2 3 4 5 6 7 8 9 10 11 12);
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

/// The same over a panel of the cache, with `$P` the vectors in it.
macro_rules! for_each_tile {
    ($simd:ident: $S:ty, $rows:expr, |$first:ident, $R:ident, $P:ident| $body:expr) => {
        super::for_each_height!($rows, super::max_rows::<$S>(), |$first, $R| {
            if const { <$S as Simd>::f32s::LEN == 16 } {
                const $P: usize = 2;
                $simd.vectorize(
                    #[inline(always)]
                    || $body,
                )
            } else {
                const $P: usize = 1;
                $simd.vectorize(
                    #[inline(always)]
                    || $body,
                )
            }
        })
    };
}
use for_each_tile;

/// Hides a loop's count from the compiler. Unrolled, the loop's prefetches would be bunched together and stall.
#[inline(always)]
fn not_unrolled(count: usize) -> usize {
    std::hint::black_box(count)
}
