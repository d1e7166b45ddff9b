//! AVX2 and AVX-512.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Lanes;

/// Proof that the processor has AVX2, FMA and F16C.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

/// Proof that it has AVX-512 F and BW, as Skylake servers do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

/// Proof that it has AVX-512 VNNI.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Vnni(());

/// Proof that it has VNNI for AVX2's vectors, as Intel's laptops do since Alder Lake.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AvxVnni(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let present =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        present.then_some(Self(()))
    }
}

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw")).then_some(Self(()))
    }
}

impl Vnni {
    pub(super) fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx512vnni").then_some(Self(()))
    }
}

impl AvxVnni {
    pub(super) fn detect() -> Option<Self> {
        is_x86_feature_detected!("avxvnni").then_some(Self(()))
    }
}

/// For each byte of a lane, the shuffle that copies it to `places`. An index with its top bit set gives zero.
const fn byte_shuffles(places: i32) -> [[u8; 16]; 4] {
    let (mut shuffles, mut index) = ([[0x80; 16]; 4], 0);
    while index < 4 * 16 {
        let (from, to) = (index / 16, index % 16);
        if places.to_le_bytes()[to % 4] == 1 {
            shuffles[from][to] = (to / 4 * 4 + from) as u8;
        }
        index += 1;
    }
    shuffles
}

/// Methods of [`Lanes`] that are one expression of intrinsics.
macro_rules! operations {
    ($(fn $name:ident$(<$constant:ident>)?($($argument:ident: $kind:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name$(<const $constant: i32>)?(self, $($argument: $kind),*) -> $result {
            // SAFETY: `self` proves the features, and each pointer is that of a slice just cut to a vector's length.
            unsafe { $body }
        }
    )*};
}

impl Lanes for Avx2 {
    const LEN: usize = 8;
    const MAX_ROWS: usize = 5;
    type Ints = __m256i;
    type Floats = __m256;

    #[inline]
    fn vectorize(self, work: impl FnOnce()) {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled(work: impl FnOnce()) {
            work();
        }
        // SAFETY: `self` proves the features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn opaque(self, a: __m256i) -> __m256i {
        #[inline]
        #[target_feature(enable = "avx2")]
        fn enabled(mut a: __m256i) -> __m256i {
            // SAFETY: There is no instruction.
            unsafe { std::arch::asm!("/* {} */", inout(ymm_reg) a, options(nomem, nostack, preserves_flags)) };
            a
        }
        // SAFETY: `self` proves the feature.
        unsafe { enabled(a) }
    }

    operations! {
        fn load(words: &[u32]) -> __m256i = _mm256_loadu_si256(words[..8].as_ptr().cast());
        fn store(a: __m256i, words: &mut [u32]) -> () = _mm256_storeu_si256(words[..8].as_mut_ptr().cast(), a);
        fn splat(value: i32) -> __m256i = _mm256_set1_epi32(value);
        fn and(a: __m256i, b: __m256i) -> __m256i = _mm256_and_si256(a, b);
        fn xor(a: __m256i, b: __m256i) -> __m256i = _mm256_xor_si256(a, b);
        fn add(a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi32(a, b);
        fn shift_left(a: __m256i, bits: usize) -> __m256i = _mm256_sllv_epi32(a, _mm256_set1_epi32(bits as i32));
        fn shift_right(a: __m256i, bits: usize) -> __m256i = _mm256_srlv_epi32(a, _mm256_set1_epi32(bits as i32));
        fn shift_right_signed(a: __m256i, bits: usize) -> __m256i =
            _mm256_srav_epi32(a, _mm256_set1_epi32(bits as i32));
        fn to_floats(a: __m256i) -> __m256 = _mm256_cvtepi32_ps(a);
        fn cast_to_floats(bits: __m256i) -> __m256 = _mm256_castsi256_ps(bits);
        fn cast_to_ints(a: __m256) -> __m256i = _mm256_castps_si256(a);
        fn load_halves(halves: &[u16]) -> __m256 = _mm256_cvtph_ps(_mm_loadu_si128(halves[..8].as_ptr().cast()));
        fn load_bf16(halves: &[u16]) -> __m256 =
            _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(halves[..8].as_ptr().cast())), 16));
        fn look_up(table: &[u8; 16], indices: __m256i) -> __m256i =
            _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast())), indices);
        fn byte<PLACES>(a: __m256i, index: usize) -> __m256i = _mm256_shuffle_epi8(
            a, _mm256_broadcastsi128_si256(_mm_loadu_si128((&const { byte_shuffles(PLACES) })[index].as_ptr().cast())));
        fn load_floats(values: &[f32]) -> __m256 = _mm256_loadu_ps(values[..8].as_ptr());
        fn store_floats(a: __m256, values: &mut [f32]) -> () = _mm256_storeu_ps(values[..8].as_mut_ptr(), a);
        fn splat_float(value: f32) -> __m256 = _mm256_set1_ps(value);
        fn add_floats(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
        fn multiply(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        fn divide(a: __m256, b: __m256) -> __m256 = _mm256_div_ps(a, b);
        fn multiply_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
        fn multiply_bytes(unsigned: __m256i, signed: __m256i) -> __m256i = _mm256_maddubs_epi16(unsigned, signed);
        fn add_shorts(a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi16(a, b);
        fn high_bytes(a: __m256i) -> __m256i = _mm256_srai_epi16(a, 8);
        fn multiply_shorts(a: __m256i, b: __m256i) -> __m256i = _mm256_madd_epi16(a, b);
    }
}

impl Lanes for Avx512 {
    const LEN: usize = 16;
    const MAX_ROWS: usize = 12;
    type Ints = __m512i;
    type Floats = __m512;

    #[inline]
    fn vectorize(self, work: impl FnOnce()) {
        #[target_feature(enable = "avx512f,avx512bw")]
        fn enabled(work: impl FnOnce()) {
            work();
        }
        // SAFETY: `self` proves the features.
        unsafe { enabled(work) }
    }

    operations! {
        fn load(words: &[u32]) -> __m512i = _mm512_loadu_si512(words[..16].as_ptr().cast());
        fn store(a: __m512i, words: &mut [u32]) -> () = _mm512_storeu_si512(words[..16].as_mut_ptr().cast(), a);
        fn splat(value: i32) -> __m512i = _mm512_set1_epi32(value);
        fn and(a: __m512i, b: __m512i) -> __m512i = _mm512_and_si512(a, b);
        fn xor(a: __m512i, b: __m512i) -> __m512i = _mm512_xor_si512(a, b);
        fn add(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi32(a, b);
        fn shift_left(a: __m512i, bits: usize) -> __m512i = _mm512_sllv_epi32(a, _mm512_set1_epi32(bits as i32));
        fn shift_right(a: __m512i, bits: usize) -> __m512i = _mm512_srlv_epi32(a, _mm512_set1_epi32(bits as i32));
        fn shift_right_signed(a: __m512i, bits: usize) -> __m512i =
            _mm512_srav_epi32(a, _mm512_set1_epi32(bits as i32));
        fn to_floats(a: __m512i) -> __m512 = _mm512_cvtepi32_ps(a);
        fn cast_to_floats(bits: __m512i) -> __m512 = _mm512_castsi512_ps(bits);
        fn cast_to_ints(a: __m512) -> __m512i = _mm512_castps_si512(a);
        fn load_halves(halves: &[u16]) -> __m512 = _mm512_cvtph_ps(_mm256_loadu_si256(halves[..16].as_ptr().cast()));
        fn load_bf16(halves: &[u16]) -> __m512 = _mm512_castsi512_ps(
            _mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(halves[..16].as_ptr().cast())), 16));
        fn look_up(table: &[u8; 16], indices: __m512i) -> __m512i =
            _mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table.as_ptr().cast())), indices);
        fn byte<PLACES>(a: __m512i, index: usize) -> __m512i = _mm512_shuffle_epi8(
            a, _mm512_broadcast_i32x4(_mm_loadu_si128((&const { byte_shuffles(PLACES) })[index].as_ptr().cast())));
        fn load_floats(values: &[f32]) -> __m512 = _mm512_loadu_ps(values[..16].as_ptr());
        fn store_floats(a: __m512, values: &mut [f32]) -> () = _mm512_storeu_ps(values[..16].as_mut_ptr(), a);
        fn splat_float(value: f32) -> __m512 = _mm512_set1_ps(value);
        fn add_floats(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
        fn multiply(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        fn divide(a: __m512, b: __m512) -> __m512 = _mm512_div_ps(a, b);
        fn multiply_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
        fn multiply_bytes(unsigned: __m512i, signed: __m512i) -> __m512i = _mm512_maddubs_epi16(unsigned, signed);
        fn add_shorts(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi16(a, b);
        fn high_bytes(a: __m512i) -> __m512i = _mm512_srai_epi16(a, 8);
        fn multiply_shorts(a: __m512i, b: __m512i) -> __m512i = _mm512_madd_epi16(a, b);
    }
}
