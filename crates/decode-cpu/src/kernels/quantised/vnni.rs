//! Quantised products with x86's dot product of bytes.
#![allow(unsafe_code)]

use std::arch::x86_64::{__m256i, __m512i, _mm256_dpbusd_avx_epi32, _mm512_dpbusd_epi32};

use super::dot::{Dot, Sums, sum_of_quad};
use super::{BlockFormat, InputGroup};
use crate::kernels::lanes::Lanes;
use crate::kernels::lanes::x86::{Avx2, Avx512, AvxVnni, Vnni};

macro_rules! implement {
    ($dot:ty, $lanes:ty, $vector:ty, $features:literal, $instruction:ident) => {
        impl Dot<$lanes> for $dot {
            fn run(self, _lanes: $lanes, work: impl FnOnce()) {
                #[target_feature(enable = $features)]
                #[inline(never)]
                fn enabled(work: impl FnOnce()) {
                    work();
                }
                // SAFETY: `_lanes` and `self` prove the features.
                unsafe { enabled(work) }
            }

            #[inline(always)]
            fn add(
                self,
                lanes: $lanes,
                format: BlockFormat,
                sums: &mut Sums<$lanes>,
                codes: $vector,
                input: &InputGroup,
                quad: usize,
            ) {
                let sum = &mut sums[sum_of_quad(format, quad)];
                // SAFETY: `self` proves the feature.
                *sum = unsafe { $instruction(*sum, codes, lanes.splat(input.codes[quad])) };
            }
        }
    };
}

implement!(Vnni, Avx512, __m512i, "avx512f,avx512bw,avx512vnni", _mm512_dpbusd_epi32);
implement!(AvxVnni, Avx2, __m256i, "avx2,fma,f16c,avxvnni", _mm256_dpbusd_avx_epi32);
