//! How stored weights lie in a panel, and how they widen to f32.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u16x16, u32x16};

/// A panel is `[input][column]`, except that bf16 keeps two inputs in each 32-bit element, `[input / 2][column]`:
/// a shift widens one and a mask the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    F32,
    F16,
    Bf16,
}

impl Format {
    pub(crate) fn bytes_per_weight(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }

    /// The weight of `input` for `column` in a panel of `width` columns.
    pub(crate) fn weight(self, panel: &[u8], width: usize, input: usize, column: usize) -> f32 {
        match self {
            Self::F32 => bytemuck::cast_slice(panel)[input * width + column],
            Self::F16 => half::f16::from_bits(bytemuck::cast_slice(panel)[input * width + column]).to_f32(),
            Self::Bf16 => {
                let pair: u32 = bytemuck::cast_slice(panel)[input / 2 * width + column];
                f32::from_bits(pair >> (input % 2 * 16) << 16)
            }
        }
    }
}

pub(super) type Bits = [u32; 16];

/// A [`Format`] as a type, so that each gets its own inner loop.
pub(super) trait Widen {
    /// Cache lines that hold two inputs' weights for 16 columns.
    const LINES: usize;

    /// From the lines of two inputs in a panel of `P` vectors, the weights of one input for one vector.
    fn widen<S: Simd, const P: usize>(simd: S, lines: &[Bits], input: usize, vector: usize) -> f32x16<S>;
}

pub(super) struct F32;
pub(super) struct F16;
pub(super) struct Bf16;

impl Widen for F32 {
    const LINES: usize = 2;

    #[inline(always)]
    fn widen<S: Simd, const P: usize>(simd: S, lines: &[Bits], input: usize, vector: usize) -> f32x16<S> {
        u32x16::load_array_ref(simd, &lines[input * P + vector]).bitcast()
    }
}

impl Widen for Bf16 {
    const LINES: usize = 1;

    #[inline(always)]
    fn widen<S: Simd, const P: usize>(simd: S, lines: &[Bits], input: usize, vector: usize) -> f32x16<S> {
        let pair = u32x16::load_array_ref(simd, &lines[vector]);
        if input == 0 { pair << 16 } else { pair & 0xFFFF_0000 }.bitcast()
    }
}

impl Widen for F16 {
    const LINES: usize = 1;

    #[inline(always)]
    fn widen<S: Simd, const P: usize>(simd: S, lines: &[Bits], input: usize, vector: usize) -> f32x16<S> {
        let halves: &[u16; 16] = &bytemuck::cast_slice(lines)[input * P + vector];
        #[cfg(target_arch = "x86_64")]
        if let Some(avx512) = simd.level().as_avx512() {
            return f32x16::load_array(simd, x86::widen_avx512(avx512, halves));
        } else if let Some(avx2) = simd.level().as_avx2() {
            return f32x16::load_array(simd, x86::widen_avx2(avx2, halves));
        }
        let (low, high) = u16x16::load_array_ref(simd, halves).widen();
        let bits: u32x16<S> = low.combine(high);
        // Multiplying by 2^112 moves the exponent from f16's bias to f32's, for subnormal numbers too.
        let magnitude = ((bits & 0x7FFF) << 13).bitcast::<f32x16<S>>() * f32::from_bits(0x7780_0000);
        let magnitude: u32x16<S> = magnitude.bitcast();
        let magnitude = (bits & 0x7C00).simd_eq(0x7C00).select(magnitude | 0x7F80_0000, magnitude);
        (magnitude | ((bits & 0x8000) << 16)).bitcast()
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m128i, _mm256_cvtph_ps, _mm512_cvtph_ps};

    use fearless_simd::prelude::*;
    use fearless_simd::{f32x16, kernel, u16x16};

    kernel!(
        #[inline(always)]
        pub(super) fn widen_avx512(simd: Avx512, halves: &[u16; 16]) -> [f32; 16] {
            f32x16::simd_from(simd, _mm512_cvtph_ps(u16x16::load_array_ref(simd, halves).into())).to_array()
        }
    );

    kernel!(
        #[inline(always)]
        pub(super) fn widen_avx2(_simd: Avx2, halves: &[u16; 16]) -> [f32; 16] {
            let [low, high]: [__m128i; 2] = bytemuck::cast(*halves);
            bytemuck::cast([_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)])
        }
    );
}
