//! The SIMD inner loops.
//!
//! Each output is summed by one lane, in the order of its inputs. Its bits therefore do not depend on how many rows
//! share the registers, on the vector width, or on the thread that computes it.

mod attend;
mod formats;
mod matmul;
mod pointwise;

pub(crate) use attend::{score_panel, softmax, weigh_values};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
pub(crate) use formats::Format;
pub(crate) use matmul::multiply_panel;
pub(crate) use pointwise::{Nonlinearity, activate};

/// The columns of one panel at this level: two vectors of 16 where the registers hold that many sums, or else one.
pub(crate) fn panel_width(level: Level) -> usize {
    #[inline(always)]
    fn of<S: Simd>(_: S) -> usize {
        if S::f32s::LEN == 16 { 32 } else { 16 }
    }
    dispatch!(level, simd => of(simd))
}

/// The most rows whose sums for one panel fit in registers.
const fn max_rows<S: Simd>() -> usize {
    match S::f32s::LEN {
        16 => 12,
        8 => 6,
        _ if cfg!(target_arch = "aarch64") => 6,
        _ => 2,
    }
}

/// Splits `rows` into the fewest tiles of nearly equal height, and runs `$body` for each with `$first` its first row,
/// `$R` its height and `$P` the vectors in a panel, the last two as constants for a generic function.
macro_rules! for_each_tile {
    ($simd:ident: $S:ty, $rows:expr, |$first:ident, $R:ident, $P:ident| $body:expr) => {{
        let rows: std::ops::Range<usize> = $rows;
        let (mut $first, mut tiles) = (rows.start, rows.len().div_ceil(super::max_rows::<$S>()));
        while tiles > 0 {
            let height = (rows.end - $first).div_ceil(tiles);
            super::for_each_tile!(@pick $simd, $S, height, $R, $P, $body, 1 2 3 4 5 6 7 8 9 10 11 12);
            ($first, tiles) = ($first + height, tiles - 1);
        }
    }};
    (@pick $simd:ident, $S:ty, $height:ident, $R:ident, $P:ident, $body:expr, $($rows:literal)*) => {
        match $height {
            $($rows => {
                const $R: usize = $rows;
                if const { <$S as Simd>::f32s::LEN == 16 } {
                    const $P: usize = 2;
                    $simd.vectorize(#[inline(always)] || $body)
                } else if const { $R <= super::max_rows::<$S>() } {
                    const $P: usize = 1;
                    $simd.vectorize(#[inline(always)] || $body)
                }
            })*
            _ => unreachable!("no tile is higher than `max_rows`"),
        }
    };
}
use for_each_tile;

/// Asks for the cache line `ahead` bytes past `from`, which need not be inside any allocation.
#[inline(always)]
#[allow(unsafe_code)]
fn prefetch<T>(from: *const T, ahead: usize) {
    let address = from.cast::<i8>().wrapping_add(ahead);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: A prefetch reads nothing and cannot fault, and every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
