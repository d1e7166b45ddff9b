//! The arithmetic of the two small networks. It gives the same bits on any processor, at any SIMD width.

/// The bias, which is the last of `rows`, plus each input times its row.
#[inline(always)]
pub(crate) fn layer<const N: usize>(rows: &[[f32; N]], inputs: &[f32]) -> [f32; N] {
    add_products(rows[inputs.len()], rows, inputs)
}

/// `sums` plus each input times its row.
#[inline(always)]
pub(crate) fn add_products<const N: usize>(mut sums: [f32; N], rows: &[[f32; N]], inputs: &[f32]) -> [f32; N] {
    for (row, input) in rows.iter().zip(inputs) {
        sums.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight * input);
    }
    sums
}

#[inline(always)]
pub(crate) fn relu<const N: usize>(mut sums: [f32; N]) -> [f32; N] {
    sums.iter_mut().for_each(|sum| *sum = if *sum > 0.0 { *sum } else { 0.0 });
    sums
}

#[inline(always)]
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// About 2^x: straight between whole powers. Unlike the standard library's, it vectorises and is the same everywhere.
#[inline(always)]
pub(crate) fn exp2(x: f32) -> f32 {
    // Adding 384 puts 15 bits of the fraction, and above them the whole part, at the low end of the mantissa.
    f32::from_bits((x.clamp(-40.0, 40.0) + 383.0).to_bits() << 8 & 0x7fff_ff00)
}

/// A quarter of log2(1 + n), straight between powers of two, and level past the largest counts that were fitted.
#[inline(always)]
pub(crate) fn magnitude(n: f32) -> f32 {
    let bits = (n + 1.0).clamp(1.0, 8192.0).to_bits();
    (bits as i32 - 1_f32.to_bits() as i32) as f32 / (4 << 23) as f32
}
