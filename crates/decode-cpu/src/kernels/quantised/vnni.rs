//! Quantised products with AVX-512's dot product of bytes.
#![allow(unsafe_code)]

use std::arch::x86_64::{__m512i, _mm512_dpbusd_epi32};

use super::dot::Dot;
use crate::kernels::lanes::Lanes;
use crate::kernels::lanes::x86::{Avx512, Vnni};

impl Dot<Avx512> for Vnni {
    fn run(self, _lanes: Avx512, work: impl FnOnce()) {
        #[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
        fn enabled(work: impl FnOnce()) {
            work();
        }
        // SAFETY: `_lanes` and `self` prove the features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn dot(self, lanes: Avx512, _bits: u32, start: __m512i, codes: &[__m512i], inputs: &[i32]) -> __m512i {
        let mut sum = start;
        for (&code, &input) in codes.iter().zip(inputs) {
            // SAFETY: `self` proves the feature.
            sum = unsafe { _mm512_dpbusd_epi32(sum, code, lanes.splat(input)) };
        }
        sum
    }
}
