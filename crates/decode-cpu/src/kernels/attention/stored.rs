//! How each type of cache is read and multiplied.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i8x32, i16x32, i32x16, u32x16};

use crate::kernels::halves;

/// What the cache holds of 16 words.
pub(super) trait Stored: bytemuck::Pod {
    const IS_INTEGER: bool = false;
    const HAS_MULTIPLIERS: bool = false;

    fn widen<S: Simd>(&self, simd: S, multipliers: u32x16<S>) -> u32x16<S>;

    #[inline(always)]
    fn multiply_add<S: Simd>(a: u32x16<S>, b: u32x16<S>, sum: u32x16<S>) -> u32x16<S> {
        if Self::IS_INTEGER {
            let products = a.bitcast::<i16x32<S>>().pairwise_dot_product(b.bitcast::<i16x32<S>>());
            (sum.bitcast::<i32x16<S>>() + products).bitcast()
        } else {
            a.bitcast::<f32x16<S>>().mul_add(b.bitcast::<f32x16<S>>(), sum.bitcast::<f32x16<S>>()).bitcast()
        }
    }
}

impl Stored for [f32; 16] {
    #[inline(always)]
    fn widen<S: Simd>(&self, simd: S, _: u32x16<S>) -> u32x16<S> {
        f32x16::load_array_ref(simd, self).bitcast()
    }
}

impl Stored for [u16; 16] {
    #[inline(always)]
    fn widen<S: Simd>(&self, simd: S, _: u32x16<S>) -> u32x16<S> {
        halves::widen(simd, self).bitcast()
    }
}

impl Stored for [i16; 32] {
    const IS_INTEGER: bool = true;

    #[inline(always)]
    fn widen<S: Simd>(&self, simd: S, _: u32x16<S>) -> u32x16<S> {
        i16x32::load_array_ref(simd, self).bitcast()
    }
}

impl Stored for [i8; 32] {
    const IS_INTEGER: bool = true;
    const HAS_MULTIPLIERS: bool = true;

    #[inline(always)]
    fn widen<S: Simd>(&self, simd: S, multipliers: u32x16<S>) -> u32x16<S> {
        let (low, high) = i8x32::load_array_ref(simd, self).widen();
        (low.combine(high) * multipliers.bitcast::<i16x32<S>>()).bitcast()
    }
}

/// Evaluates `$body` with `$T` the [`Stored`] of a type of cache.
macro_rules! with_stored {
    ($stored:expr, $T:ident => $body:expr) => {
        with_stored!(@each $stored, $T, $body, F32: [f32; 16], F16: [u16; 16], I16: [i16; 32], Q8_0: [i8; 32])
    };
    (@each $stored:expr, $T:ident, $body:expr, $($variant:ident: $kind:ty),*) => {
        match $stored {
            $(crate::CacheType::$variant => {
                type $T = $kind;
                $body
            })*
        }
    };
}
pub(super) use with_stored;
