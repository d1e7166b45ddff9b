use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

use super::sum_lanes;
use crate::activations::{Activations, BAND_ROWS, Line};

/// RMS normalisation, or layer normalisation if it is centred.
#[derive(Debug)]
pub(crate) struct Normalisation {
    pub(crate) centred: bool,
    pub(crate) columns: usize,
    pub(crate) weight: Vec<Line>,
    pub(crate) bias: Vec<Line>,
    pub(crate) epsilon: f32,
}

/// Normalises every row of `input`. It goes through the lines in the order they lie, as other cores wrote most of them.
pub(crate) fn normalise(level: Level, norm: &Normalisation, input: &Activations, output: &mut [Line]) {
    dispatch!(level, simd => {
        let mut means = [0.0; BAND_ROWS];
        if norm.centred {
            means = row_means::<_, false>(simd, input, norm.columns, &means);
        }
        let mut scales = row_means::<_, true>(simd, input, norm.columns, &means);
        for scale in &mut scales[..input.rows()] {
            *scale = (*scale + norm.epsilon).sqrt().recip();
        }
        let columns = input.lines().chunks_exact(input.rows()).zip(output.chunks_exact_mut(input.rows()));
        for ((lines, outputs), (weight, bias)) in columns.zip(norm.weight.iter().zip(&norm.bias)) {
            let (weight, bias) = (f32x16::load_array_ref(simd, &weight.0), f32x16::load_array_ref(simd, &bias.0));
            for ((line, output), (&mean, &scale)) in lines.iter().zip(outputs).zip(means.iter().zip(&scales)) {
                ((f32x16::load_array_ref(simd, &line.0) - mean) * scale * weight + bias).store_array(&mut output.0);
            }
        }
    });
}

/// Normalises `values` in place, for a norm that is applied to each head alone.
pub(crate) fn normalise_head(level: Level, norm: &Normalisation, values: &mut [f32]) {
    let count = values.len() as f32;
    if norm.centred {
        let mean = values.iter().sum::<f32>() / count;
        values.iter_mut().for_each(|value| *value -= mean);
    }
    let scale = (dot(level, values, values) / count + norm.epsilon).sqrt().recip();
    let (weight, bias): (&[f32], &[f32]) = (bytemuck::cast_slice(&norm.weight), bytemuck::cast_slice(&norm.bias));
    dispatch!(level, _simd => {
        for ((value, weight), bias) in values.iter_mut().zip(weight).zip(bias) {
            *value = *value * scale * weight + bias;
        }
    });
}

/// The sum of the products of two slices of one length.
pub(crate) fn dot(level: Level, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let whole = dispatch!(level, simd => {
        let mut sums = f32x16::splat(simd, 0.0);
        for (a, b) in a.iter().zip(b) {
            sums = f32x16::load_array_ref(simd, a).mul_add(f32x16::load_array_ref(simd, b), sums);
        }
        sum_lanes(sums)
    });
    a_tail.iter().zip(b_tail).fold(whole, |sum, (a, b)| sum + a * b)
}

/// For each row, the mean distance of its values from its centre, or the mean square of that.
#[inline(always)]
fn row_means<S: Simd, const SQUARE: bool>(
    simd: S,
    input: &Activations,
    columns: usize,
    centres: &[f32; BAND_ROWS],
) -> [f32; BAND_ROWS] {
    let zero = f32x16::splat(simd, 0.0);
    let (mut sums, mut column) = ([zero; BAND_ROWS], f32x16::from_fn(simd, |lane| lane as f32));
    for lines in input.lines().chunks_exact(input.rows()) {
        let is_real = column.simd_lt(columns as f32);
        for ((line, sum), &centre) in lines.iter().zip(&mut sums).zip(centres) {
            let distance = is_real.select(f32x16::load_array_ref(simd, &line.0) - centre, zero);
            *sum += if SQUARE { distance * distance } else { distance };
        }
        column += 16.0;
    }
    let mut means = [0.0; BAND_ROWS];
    for (mean, &sum) in means.iter_mut().zip(&sums).take(input.rows()) {
        *mean = sum_lanes(sum) / columns as f32;
    }
    means
}
