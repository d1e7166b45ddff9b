//! Quantised products with NEON's dot product, and with its matrix product. NEON with neither takes the portable path.
//!
//! Stable Rust has no intrinsics for them.
#![allow(unsafe_code)]

use std::arch::aarch64::int32x4_t;
use std::arch::asm;

use fearless_simd::prelude::*;
use fearless_simd::{Neon, i32x4, u64x2};

use super::dot::{Dot, Sums, sum_of_quad};
use super::unpack::Group;
use super::{BlockFormat, InputGroup};
use crate::kernels::lanes::{DotProduct, MatrixProduct, Portable};

type Lanes = Portable<Neon>;
type Ints = i32x4<Neon>;

impl Dot<Lanes> for DotProduct {
    const SIGNED: bool = true;

    fn run(self, _lanes: Lanes, work: impl FnOnce()) {
        #[target_feature(enable = "neon,dotprod")]
        #[inline(never)]
        fn enabled(work: impl FnOnce()) {
            work();
        }
        // SAFETY: `self` proves the features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn add(
        self,
        lanes: Lanes,
        format: BlockFormat,
        sums: &mut Sums<Lanes>,
        codes: Ints,
        input: &InputGroup,
        quad: usize,
    ) {
        let sum = &mut sums[sum_of_quad(format, quad)];
        let (start, codes, inputs) = ((*sum).into(), codes.into(), half_of(lanes, input, quad / 4).into());
        // SAFETY: `self` proves the feature.
        let added = unsafe {
            match quad % 4 {
                0 => sdot::<0>(start, codes, inputs),
                1 => sdot::<1>(start, codes, inputs),
                2 => sdot::<2>(start, codes, inputs),
                _ => sdot::<3>(start, codes, inputs),
            }
        };
        *sum = i32x4::simd_from(lanes.0, added);
    }
}

impl Dot<Lanes> for MatrixProduct {
    const SIGNED: bool = true;

    fn run(self, _lanes: Lanes, work: impl FnOnce()) {
        #[target_feature(enable = "neon,dotprod,i8mm")]
        #[inline(never)]
        fn enabled(work: impl FnOnce()) {
            work();
        }
        // SAFETY: `self` proves the features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn add(
        self,
        lanes: Lanes,
        format: BlockFormat,
        sums: &mut Sums<Lanes>,
        codes: Ints,
        input: &InputGroup,
        quad: usize,
    ) {
        self.dot_product().add(lanes, format, sums, codes, input, quad);
    }

    /// Two rows go through `smmla`, whose sums are `[row][column]` for two columns. A row alone goes through `sdot`.
    #[inline(always)]
    fn sums<const VECTORS: usize, const ROWS: usize>(
        self,
        lanes: Lanes,
        format: BlockFormat,
        weights: &[Group<Lanes>; VECTORS],
        inputs: &[InputGroup; ROWS],
    ) -> [[Sums<Lanes>; VECTORS]; ROWS] {
        let [upper, lower] = &inputs[..] else { return self.dot_product().sums(lanes, format, weights, inputs) };
        let starts = [Self::starts(lanes, format, upper), Self::starts(lanes, format, lower)];
        let starts = [transpose([starts[0][0], starts[1][0]]), transpose([starts[0][1], starts[1][1]])];
        let mut tiles = [starts; VECTORS];
        for pair in 0..4 {
            let rows = transpose([half_of(lanes, upper, pair / 2), half_of(lanes, lower, pair / 2)])[pair % 2];
            for vector in 0..VECTORS {
                let (first, second) = (weights[vector].codes[2 * pair], weights[vector].codes[2 * pair + 1]);
                let [left, right] = &mut tiles[vector][sum_of_quad(format, 2 * pair)];
                *left = self.add_tile(*left, rows, first.zip_low(second));
                *right = self.add_tile(*right, rows, first.zip_high(second));
            }
        }
        let mut sums = [[starts[0]; VECTORS]; ROWS];
        for vector in 0..VECTORS {
            let (first, second) = (transpose(tiles[vector][0]), transpose(tiles[vector][1]));
            (sums[0][vector], sums[1][vector]) = ([first[0], second[0]], [first[1], second[1]]);
        }
        sums
    }
}

impl MatrixProduct {
    #[inline(always)]
    fn add_tile(self, sums: Ints, rows: Ints, columns: Ints) -> Ints {
        // SAFETY: `self` proves the feature.
        i32x4::simd_from(sums.simd, unsafe { smmla(sums.into(), rows.into(), columns.into()) })
    }
}

/// The first (0) or last (1) four quads of `input`.
#[inline(always)]
fn half_of(Portable(neon): Lanes, input: &InputGroup, half: usize) -> Ints {
    i32x4::load_array_ref(neon, &input.codes.as_chunks().0[half])
}

/// The low halves of two vectors, and then their high halves.
#[inline(always)]
fn transpose([a, b]: [Ints; 2]) -> [Ints; 2] {
    let (a, b) = (a.bitcast::<u64x2<Neon>>(), b.bitcast::<u64x2<Neon>>());
    [a.zip_low(b).bitcast(), a.zip_high(b).bitcast()]
}

/// Adds to each lane its four codes times the four inputs in lane `QUAD`.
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

/// Adds the products of two rows of eight inputs with two columns of eight codes.
#[inline]
#[target_feature(enable = "neon,i8mm")]
fn smmla(mut sums: int32x4_t, rows: int32x4_t, columns: int32x4_t) -> int32x4_t {
    // SAFETY: The instruction touches only these registers, and the function's features include it.
    unsafe {
        asm!(
            "smmla {sums:v}.4s, {rows:v}.16b, {columns:v}.16b",
            sums = inout(vreg) sums,
            rows = in(vreg) rows,
            columns = in(vreg) columns,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}
