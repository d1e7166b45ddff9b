//! The arithmetic of the two small networks. It gives the same bits on any processor, at any SIMD width.

/// Stands for "no" in a running mean of yes and no, which would otherwise sink to the slow, subnormal floats.
pub(crate) const NEARLY_ZERO: f32 = 0.001;
/// Bounds a power of two, so that sums and ratios of such powers neither overflow nor turn subnormal.
const LARGEST_EXPONENT: f32 = 40.0;
/// About the largest count in the traffic that the networks were fitted to. They cannot judge larger ones.
const LARGEST_COUNT: f32 = 8192.0;

/// The bias, which is the last of `rows`, plus each input times its row.
#[inline(always)]
pub(crate) fn layer<const N: usize>(rows: &[[f32; N]], inputs: &[f32]) -> [f32; N] {
    add_products(rows[inputs.len()], rows, inputs)
}

/// `sums` plus each input times its row.
#[inline(always)]
pub(crate) fn add_products<const N: usize>(mut sums: [f32; N], rows: &[[f32; N]], inputs: &[f32]) -> [f32; N] {
    for (row, input) in rows.iter().zip(inputs) {
        for (sum, weight) in sums.iter_mut().zip(row) {
            *sum += weight * input;
        }
    }
    sums
}

#[inline(always)]
pub(crate) fn relu<const N: usize>(mut sums: [f32; N]) -> [f32; N] {
    for sum in &mut sums {
        *sum = if *sum > 0.0 { *sum } else { 0.0 };
    }
    sums
}

#[inline(always)]
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// About 2^x: straight between whole powers. Unlike the standard library's, it vectorises and is the same everywhere.
#[inline(always)]
pub(crate) fn exp2(x: f32) -> f32 {
    // From 256 to 512 a mantissa holds a whole part and 15 bits of fraction. Adding 256 and the exponents' bias of 127,
    // and then shifting, moves those into a float's exponent and mantissa.
    f32::from_bits((x.clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT) + 383.0).to_bits() << 8 & 0x7fff_ff00)
}

/// A quarter of log2(1 + n), straight between powers of two, and level past `LARGEST_COUNT`.
#[inline(always)]
pub(crate) fn magnitude(n: f32) -> f32 {
    let bits = (n + 1.0).clamp(1.0, LARGEST_COUNT).to_bits();
    (bits as i32 - 1_f32.to_bits() as i32) as f32 / (4 << 23) as f32
}
