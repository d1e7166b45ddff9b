use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::formats::{Bf16, Bits, F16, F32, Format, Widen};
use super::{for_each_tile, not_unrolled, prefetch, prefetch_near};
use crate::activations::{Activations, Line};

/// How far ahead of the sums the weights are asked for, in bytes.
const AHEAD: usize = 8192;

/// Adds `input` times one panel of weights to `output`, which is `[column / 16][row]`.
pub(crate) fn multiply_panel(level: Level, format: Format, panel: &[u8], input: &Activations, output: &mut [Line]) {
    let panel = bytemuck::cast_slice(panel);
    dispatch!(level, simd => match format {
        Format::F32 => tiles::<_, F32>(simd, panel, input, output),
        Format::F16 => tiles::<_, F16>(simd, panel, input, output),
        Format::Bf16 => tiles::<_, Bf16>(simd, panel, input, output),
    });
}

#[inline(always)]
fn tiles<S: Simd, W: Widen>(simd: S, panel: &[Bits], input: &Activations, output: &mut [Line]) {
    for_each_tile!(simd: S, 0..input.rows(), |first, R, P| tile::<S, W, R, P>(simd, panel, input, first, output));
}

/// Streams the panel past the sums of `R` rows, which stay in registers.
#[inline(always)]
fn tile<S: Simd, W: Widen, const R: usize, const P: usize>(
    simd: S,
    panel: &[Bits],
    input: &Activations,
    first: usize,
    output: &mut [Line],
) {
    let rows = input.rows();
    let mut sums = [[f32x16::splat(simd, 0.0); P]; R];
    for (weights, inputs) in panel.chunks_exact(not_unrolled(8) * W::LINES * P).zip(input.lines().chunks_exact(rows)) {
        let inputs = &inputs[first..][..R];
        for (pair, lines) in weights.chunks_exact(W::LINES * P).enumerate() {
            // A high tile is often one of several, whose inputs do not all fit in the first-level cache.
            if R > 3 * P {
                prefetch_near(inputs.as_ptr(), (rows + pair) * size_of::<Line>());
            }
            if R > 8 {
                prefetch_near(inputs.as_ptr(), (rows + pair + R - 8) * size_of::<Line>());
            }
            for line in lines {
                prefetch(line, AHEAD);
            }
            for half in 0..2 {
                let mut widened = [f32x16::splat(simd, 0.0); P];
                for (vector, widened) in widened.iter_mut().enumerate() {
                    *widened = W::widen::<S, P>(simd, lines, half, vector);
                }
                for row in 0..R {
                    let value = f32x16::splat(simd, inputs[row].0[pair % 8 * 2 + half]);
                    for vector in 0..P {
                        sums[row][vector] = widened[vector].mul_add(value, sums[row][vector]);
                    }
                }
            }
        }
    }
    for (row, sums) in sums.iter().enumerate() {
        for (vector, sum) in sums.iter().enumerate() {
            let line = &mut output[vector * rows + first + row].0;
            (f32x16::load_array_ref(simd, line) + *sum).store_array(line);
        }
    }
}
