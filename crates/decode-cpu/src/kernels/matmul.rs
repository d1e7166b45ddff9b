//! Products with weights of f32, f16 or bf16.

use super::for_each_height;
use super::formats::{Bf16, F16, F32, Format, Widen};
use super::lanes::{Lanes, Vectors, with_portable_lanes};
use super::prefetch::CacheLevel;
use crate::activations::{Activations, Line};
use crate::stripes::Panel;

/// The inputs of one step of a panel, which are those of one line.
pub(crate) const STEP_INPUTS: usize = 16;

/// Where weights are asked for before the sums need them. `cpu_calls` in the benchmarks times a change.
#[derive(Clone, Copy)]
struct Lookahead {
    cache: CacheLevel,
    /// The distance in each stripe.
    bytes: usize,
}

/// Tuned on a Skylake, where 512 bytes are a little slower.
const NEAR: Lookahead = Lookahead { cache: CacheLevel::First, bytes: 2048 };
/// For processors with VNNI. On a Zen 4, a call with one node takes a fifth less time than with [`NEAR`].
#[cfg(target_arch = "x86_64")]
const FAR: Lookahead = Lookahead { cache: CacheLevel::Second, bytes: 4096 };

/// The columns of one panel: 32 where the registers hold that many sums for several rows, or else 16.
pub(crate) fn panel_columns(vectors: Vectors) -> usize {
    match vectors {
        #[cfg(target_arch = "x86_64")]
        Vectors::Avx512Vnni(..) | Vectors::Avx512(_) => 32,
        _ => 16,
    }
}

/// Adds `input` times one panel of weights to `output`, which is `[column / 16][row]`.
pub(crate) fn multiply_panel(
    vectors: Vectors,
    format: Format,
    panel: Panel<'_>,
    input: &Activations,
    output: &mut [Line],
) {
    match vectors {
        #[cfg(target_arch = "x86_64")]
        Vectors::Avx512Vnni(lanes, _) => multiply::<_, 2>(lanes, format, panel, FAR, input, output),
        #[cfg(target_arch = "x86_64")]
        Vectors::Avx512(lanes) => multiply::<_, 2>(lanes, format, panel, NEAR, input, output),
        #[cfg(target_arch = "x86_64")]
        Vectors::Avx2Vnni(lanes, _) | Vectors::Avx2(lanes) => {
            multiply::<_, 2>(lanes, format, panel, NEAR, input, output)
        }
        _ => with_portable_lanes!(lanes => multiply::<_, 4>(lanes, format, panel, NEAR, input, output)),
    }
}

/// The panel is `P` vectors wide.
fn multiply<L: Lanes, const P: usize>(
    lanes: L,
    format: Format,
    panel: Panel<'_>,
    ahead: Lookahead,
    input: &Activations,
    output: &mut [Line],
) {
    for_each_height!(0..input.rows(), L::MAX_ROWS, |first, R| match format {
        Format::F32 => lanes.vectorize(
            #[inline(always)]
            || tile::<L, F32, R, P>(lanes, panel, ahead, input, first, output)
        ),
        Format::F16 => lanes.vectorize(
            #[inline(always)]
            || tile::<L, F16, R, P>(lanes, panel, ahead, input, first, output)
        ),
        Format::Bf16 => lanes.vectorize(
            #[inline(always)]
            || tile::<L, Bf16, R, P>(lanes, panel, ahead, input, first, output)
        ),
    });
}

/// Streams the panel past the sums of `R` rows, which stay in registers.
#[inline(always)]
fn tile<L: Lanes, W: Widen, const R: usize, const P: usize>(
    lanes: L,
    panel: Panel<'_>,
    ahead: Lookahead,
    input: &Activations,
    first: usize,
    output: &mut [Line],
) {
    let (rows, width) = (input.rows(), P * L::LEN);
    // A high tile is often one of several, whose inputs do not all fit in the first-level cache.
    let is_high = R > 3 * width / 16;
    let cache = if is_high { CacheLevel::Second } else { ahead.cache };
    let mut sums = [[lanes.splat_float(0.0); P]; R];
    for (step, inputs) in panel.steps().zip(input.lines().chunks_exact(rows)) {
        let weights: &[u32] = bytemuck::cast_slice(step);
        let inputs = &inputs[first..][..R];
        for (pair, words) in weights.chunks_exact(W::WORDS * width).enumerate() {
            if is_high {
                CacheLevel::First.prefetch(inputs.as_ptr(), (rows + pair) * size_of::<Line>());
            }
            if R > 8 {
                CacheLevel::First.prefetch(inputs.as_ptr(), (rows + pair + R - 8) * size_of::<Line>());
            }
            for line in words.as_chunks::<16>().0 {
                cache.prefetch(line, ahead.bytes);
            }
            for half in 0..2 {
                let mut widened = [lanes.splat_float(0.0); P];
                for (vector, widened) in widened.iter_mut().enumerate() {
                    *widened = W::widen(lanes, words, width, half, vector * L::LEN);
                }
                for row in 0..R {
                    let value = lanes.splat_float(inputs[row].0[pair % 8 * 2 + half]);
                    for vector in 0..P {
                        sums[row][vector] = lanes.multiply_add(widened[vector], value, sums[row][vector]);
                    }
                }
            }
        }
    }
    for (row, sums) in sums.iter().enumerate() {
        for (vector, sum) in sums.iter().enumerate() {
            let column = vector * L::LEN;
            let values = &mut output[column / 16 * rows + first + row].0[column % 16..];
            lanes.store_floats(lanes.add_floats(lanes.load_floats(values), *sum), values);
        }
    }
}
