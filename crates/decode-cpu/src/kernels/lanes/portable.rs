//! The 128-bit vectors that any target has, or can imitate. On aarch64 they are NEON's.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, i16x8, i32x4, u8x16, u16x8, u32x4};

use super::Lanes;
use crate::kernels::halves;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable<S>(pub(crate) S);

/// Proof that the processor has NEON's `sdot`.
#[cfg(target_arch = "aarch64")]
#[derive(Clone, Copy, Debug)]
pub(crate) struct DotProduct(fearless_simd::Neon);

#[cfg(target_arch = "aarch64")]
impl DotProduct {
    pub(super) fn detect() -> Option<Self> {
        fearless_simd::Level::new().as_neon().filter(|_| std::arch::is_aarch64_feature_detected!("dotprod")).map(Self)
    }

    #[inline(always)]
    pub(crate) fn lanes(self) -> Portable<fearless_simd::Neon> {
        Portable(self.0)
    }
}

/// Proof that it has `smmla` too, which the feature `i8mm` brings.
#[cfg(target_arch = "aarch64")]
#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixProduct(DotProduct);

#[cfg(target_arch = "aarch64")]
impl MatrixProduct {
    pub(super) fn detect() -> Option<Self> {
        DotProduct::detect().filter(|_| std::arch::is_aarch64_feature_detected!("i8mm")).map(Self)
    }

    #[inline(always)]
    pub(crate) fn dot_product(self) -> DotProduct {
        self.0
    }
}

/// Evaluates `$body` with `$lanes` the portable lanes of this target.
macro_rules! with_portable_lanes {
    ($lanes:ident => $body:expr) => {{
        use fearless_simd::Level;
        use $crate::kernels::lanes::Portable;
        // A dispatch would compile the body again for each x86 level, which all have better lanes.
        #[cfg(target_arch = "x86_64")]
        {
            let $lanes = Portable(Level::baseline().as_sse2().expect("x86-64 has SSE2"));
            $body
        }
        #[cfg(not(target_arch = "x86_64"))]
        fearless_simd::dispatch!(Level::baseline(), simd => {
            let $lanes = Portable(simd);
            $body
        })
    }};
}
pub(crate) use with_portable_lanes;

/// Methods of [`Lanes`] that are one expression, in which `$simd` names the token.
macro_rules! operations {
    ($simd:ident; $(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $kind),*) -> $result {
            #[allow(unused_variables, reason = "an operation on vectors finds the token in them")]
            let $simd = self.0;
            $body
        }
    )*};
}

impl<S: Simd> Lanes for Portable<S> {
    const LEN: usize = 4;
    const MAX_ROWS: usize = if cfg!(target_arch = "aarch64") { 5 } else { 2 };
    type Ints = i32x4<S>;
    type Floats = f32x4<S>;

    operations! {
        simd;
        fn vectorize(work: impl FnOnce()) -> () = simd.vectorize(work);
        fn load(words: &[u32]) -> i32x4<S> = u32x4::from_slice(simd, &words[..4]).bitcast();
        fn store(a: i32x4<S>, words: &mut [u32]) -> () = a.bitcast::<u32x4<S>>().store_slice(&mut words[..4]);
        fn splat(value: i32) -> i32x4<S> = i32x4::splat(simd, value);
        fn and(a: i32x4<S>, b: i32x4<S>) -> i32x4<S> = a & b;
        fn xor(a: i32x4<S>, b: i32x4<S>) -> i32x4<S> = a ^ b;
        fn add(a: i32x4<S>, b: i32x4<S>) -> i32x4<S> = a + b;
        fn shift_left(a: i32x4<S>, bits: usize) -> i32x4<S> = a << bits as u32;
        fn shift_right(a: i32x4<S>, bits: usize) -> i32x4<S> = (a.bitcast::<u32x4<S>>() >> bits as u32).bitcast();
        fn shift_right_signed(a: i32x4<S>, bits: usize) -> i32x4<S> = a >> bits as u32;
        fn to_floats(a: i32x4<S>) -> f32x4<S> = a.to_float();
        fn cast_to_floats(bits: i32x4<S>) -> f32x4<S> = bits.bitcast();
        fn cast_to_ints(a: f32x4<S>) -> i32x4<S> = a.bitcast();
        fn load_halves(bits: &[u16]) -> f32x4<S> = halves::widen_four(simd, &bits.as_chunks().0[0]);
        fn load_bf16(bits: &[u16]) -> f32x4<S> = (u32x4::load_array(simd, bits.as_chunks().0[0].map(u32::from)) << 16).bitcast();
        fn look_up(table: &[u8; 16], indices: i32x4<S>) -> i32x4<S> =
            u8x16::load_array_ref(simd, table).swizzle_dyn(indices.bitcast::<u8x16<S>>()).bitcast();
        fn load_floats(values: &[f32]) -> f32x4<S> = f32x4::from_slice(simd, &values[..4]);
        fn store_floats(a: f32x4<S>, values: &mut [f32]) -> () = a.store_slice(&mut values[..4]);
        fn splat_float(value: f32) -> f32x4<S> = f32x4::splat(simd, value);
        fn add_floats(a: f32x4<S>, b: f32x4<S>) -> f32x4<S> = a + b;
        fn multiply(a: f32x4<S>, b: f32x4<S>) -> f32x4<S> = a * b;
        fn divide(a: f32x4<S>, b: f32x4<S>) -> f32x4<S> = a / b;
        fn multiply_add(a: f32x4<S>, b: f32x4<S>, c: f32x4<S>) -> f32x4<S> = a.mul_add(b, c);
        fn add_shorts(a: i32x4<S>, b: i32x4<S>) -> i32x4<S> = (shorts(a) + shorts(b)).bitcast();
        fn high_bytes(a: i32x4<S>) -> i32x4<S> = (shorts(a) >> 8).bitcast();
        fn multiply_shorts(a: i32x4<S>, b: i32x4<S>) -> i32x4<S> = shorts(a).pairwise_dot_product(shorts(b));
    }

    #[inline(always)]
    fn byte<const PLACES: i32>(self, a: i32x4<S>, index: usize) -> i32x4<S> {
        self.field(a, 8 * index, 255) * PLACES
    }

    #[inline(always)]
    fn multiply_bytes(self, unsigned: i32x4<S>, signed: i32x4<S>) -> i32x4<S> {
        let (unsigned, signed) = (unsigned.bitcast::<u16x8<S>>(), shorts(signed));
        let low = (unsigned & 0xFF).bitcast::<i16x8<S>>() * ((signed << 8) >> 8);
        let high = (unsigned >> 8).bitcast::<i16x8<S>>() * (signed >> 8);
        (low + high).bitcast()
    }
}

#[inline(always)]
fn shorts<S: Simd>(lanes: i32x4<S>) -> i16x8<S> {
    lanes.bitcast()
}
