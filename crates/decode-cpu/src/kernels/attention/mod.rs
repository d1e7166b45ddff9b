//! The loops of attention: scores against keys, their softmax, the weighted sum of values, and the merging of segments.
//!
//! The products work on 32-bit *words*. With a cache of floats, a word is a float. With one of integers, a factor is a
//! pair of 16-bit codes and a sum is one integer, so an instruction does twice the work and rounds nothing.

mod codes;
mod products;
mod softmax;
mod stored;

pub(crate) use codes::{KEY_PEAK, VALUE_PEAK, round_to_bytes, round_to_shorts};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
pub(crate) use products::{Span, prefetch, score_panels, weigh_values};
pub(crate) use softmax::{Scaled, Share, merge, softmax, softmax_to_codes};

use crate::CacheType;

/// Positions in a segment. Their weights for a tile's queries fit in the first-level cache.
pub(crate) const SEGMENT: usize = 256;

/// A head is padded with zeros to whole blocks of this many numbers.
pub(crate) const BLOCK: usize = 32;

/// The columns of one panel of the cache at this level: two vectors of 16 where the registers hold that many sums, or
/// else one.
pub(crate) fn panel_width(level: Level) -> usize {
    #[inline(always)]
    fn of<S: Simd>(_: S) -> usize {
        if S::f32s::LEN == 16 { 32 } else { 16 }
    }
    dispatch!(level, simd => of(simd))
}

pub(crate) fn is_integer(stored: CacheType) -> bool {
    match stored {
        CacheType::F32 | CacheType::F16 => false,
        CacheType::I16 | CacheType::Q8_0 => true,
    }
}

/// The numbers that make one word.
pub(crate) fn word_numbers(stored: CacheType) -> usize {
    if is_integer(stored) { 2 } else { 1 }
}

/// The size of one number in the cache, without its scales.
pub(crate) fn number_bytes(stored: CacheType) -> usize {
    match stored {
        CacheType::F32 => 4,
        CacheType::F16 | CacheType::I16 => 2,
        CacheType::Q8_0 => 1,
    }
}
