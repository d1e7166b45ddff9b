//! How stored weights lie in a panel, and how they widen to f32.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};

use super::halves;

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
        halves::widen(simd, &bytemuck::cast_slice(lines)[input * P + vector])
    }
}
