//! Exact widening of f16 to f32.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x16, u32x4};

#[inline(always)]
pub(super) fn widen<S: Simd>(simd: S, halves: &[u16; 16]) -> f32x16<S> {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = simd.level().as_avx512() {
        return f32x16::load_array(simd, x86::widen_avx512(avx512, halves));
    } else if let Some(avx2) = simd.level().as_avx2() {
        return f32x16::load_array(simd, x86::widen_avx2(avx2, halves));
    }
    let fours = halves.as_chunks().0;
    let low = widen_four(simd, &fours[0]).combine(widen_four(simd, &fours[1]));
    low.combine(widen_four(simd, &fours[2]).combine(widen_four(simd, &fours[3])))
}

#[inline(always)]
pub(super) fn widen_four<S: Simd>(simd: S, halves: &[u16; 4]) -> f32x4<S> {
    #[cfg(target_arch = "aarch64")]
    if let Some(neon) = simd.level().as_neon() {
        return f32x4::load_array(simd, widen_neon(neon, halves));
    }
    let bits = u32x4::load_array(simd, halves.map(u32::from));
    // Multiplying by 2^112 moves the exponent from f16's bias to f32's, for subnormal numbers too.
    let magnitude = ((bits & 0x7FFF) << 13).bitcast::<f32x4<S>>() * f32::from_bits(0x7780_0000);
    let magnitude: u32x4<S> = magnitude.bitcast();
    let magnitude = (bits & 0x7C00).simd_eq(0x7C00).select(magnitude | 0x7F80_0000, magnitude);
    (magnitude | ((bits & 0x8000) << 16)).bitcast()
}

/// The oldest Rust that we support has no intrinsic for this instruction.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
#[allow(unsafe_code)]
fn widen_neon(neon: fearless_simd::Neon, halves: &[u16; 4]) -> [f32; 4] {
    let widened: std::arch::aarch64::float32x4_t;
    // SAFETY: The instruction touches only these registers, and `neon` proves that the processor has it.
    unsafe {
        std::arch::asm!(
            "fcvtl {widened:v}.4s, {halves:v}.4h",
            widened = lateout(vreg) widened,
            halves = in(vreg) bytemuck::cast::<_, u64>(*halves),
            options(pure, nomem, nostack),
        );
    }
    f32x4::simd_from(neon, widened).to_array()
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
