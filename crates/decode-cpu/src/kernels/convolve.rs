//! Causal convolution of each channel with itself.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use crate::activations::Line;

#[derive(Debug)]
pub(crate) struct Filter {
    /// By distance: the first is for the token itself, and the next for its parent.
    pub(crate) taps: Vec<Vec<Line>>,
    pub(crate) bias: Vec<Line>,
}

/// One token's inputs. Those of the channels from `16 * i` on are `lines[i * stride]`.
#[derive(Clone, Copy)]
pub(crate) struct Tapped<'a> {
    pub(crate) lines: &'a [Line],
    pub(crate) stride: usize,
}

/// Writes `output`, which is `[line][row]` from line `first` on. Each row has its tokens by distance, and fewer of
/// them than there are taps at the start of a sequence.
pub(crate) fn convolve(level: Level, filter: &Filter, rows: &[Vec<Tapped<'_>>], first: usize, output: &mut [Line]) {
    dispatch!(level, simd => {
        for (line, outputs) in (first..).zip(output.chunks_exact_mut(rows.len())) {
            for (tokens, output) in rows.iter().zip(outputs) {
                let mut sum = f32x16::load_array_ref(simd, &filter.bias[line].0);
                for (tap, token) in filter.taps.iter().zip(tokens) {
                    let input = f32x16::load_array_ref(simd, &token.lines[line * token.stride].0);
                    sum = input.mul_add(f32x16::load_array_ref(simd, &tap[line].0), sum);
                }
                sum.store_array(&mut output.0);
            }
        }
    });
}
