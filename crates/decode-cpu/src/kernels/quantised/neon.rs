//! Quantised products with NEON's dot product. NEON without it takes the portable path.
#![allow(unsafe_code)]

use std::arch::aarch64::int32x4_t;
use std::arch::asm;

use fearless_simd::prelude::*;
use fearless_simd::{Neon, i32x4};

use super::dot::Dot;
use crate::kernels::lanes::{DotProduct, Portable};

impl Dot<Portable<Neon>> for DotProduct {
    const SIGNED: bool = true;

    fn run(self, _lanes: Portable<Neon>, work: impl FnOnce()) {
        #[target_feature(enable = "neon,dotprod")]
        #[inline(never)]
        fn enabled(work: impl FnOnce()) {
            work();
        }
        // SAFETY: `self` proves the features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn dot(
        self,
        Portable(neon): Portable<Neon>,
        _: u32,
        start: i32x4<Neon>,
        codes: &[i32x4<Neon>],
        inputs: &[i32],
    ) -> i32x4<Neon> {
        let mut sum: int32x4_t = start.into();
        for (codes, inputs) in codes.as_chunks::<4>().0.iter().zip(inputs.as_chunks().0) {
            let inputs: int32x4_t = i32x4::load_array_ref(neon, inputs).into();
            // SAFETY: `self` proves the feature.
            unsafe {
                sum = sdot::<0>(sum, codes[0].into(), inputs);
                sum = sdot::<1>(sum, codes[1].into(), inputs);
                sum = sdot::<2>(sum, codes[2].into(), inputs);
                sum = sdot::<3>(sum, codes[3].into(), inputs);
            }
        }
        i32x4::simd_from(neon, sum)
    }
}

/// Adds to each lane its four codes times the four inputs in lane `QUAD`. Stable Rust has no intrinsic for it.
#[inline]
#[target_feature(enable = "neon,dotprod")]
fn sdot<const QUAD: usize>(mut sum: int32x4_t, codes: int32x4_t, inputs: int32x4_t) -> int32x4_t {
    // SAFETY: The instruction touches only these registers, and the function's features include it.
    unsafe {
        asm!(
            "sdot {sum:v}.4s, {codes:v}.16b, {inputs:v}.4b[{quad}]",
            sum = inout(vreg) sum,
            codes = in(vreg) codes,
            inputs = in(vreg) inputs,
            quad = const QUAD,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}
