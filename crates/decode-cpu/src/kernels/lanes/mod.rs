//! The vectors that products with weights run on.
//!
//! `fearless_simd` has no products of bytes, and it takes AVX-512 to mean Ice Lake's, which leaves out older servers.

mod portable;
#[cfg(target_arch = "x86_64")]
pub(super) mod x86;

#[cfg(target_arch = "aarch64")]
pub(super) use portable::{DotProduct, MatrixProduct};
pub(super) use portable::{Portable, with_portable_lanes};

/// The instructions that products with weights use. Each variant holds the proof that this processor has them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Vectors {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(x86::Avx512, x86::Vnni),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2Vnni(x86::Avx2, x86::AvxVnni),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "aarch64")]
    NeonMatrixProduct(MatrixProduct),
    #[cfg(target_arch = "aarch64")]
    NeonDotProduct(DotProduct),
    Portable,
}

impl Vectors {
    /// Those of this processor, best first.
    pub(crate) fn available() -> Vec<Self> {
        let mut available = Vec::new();
        #[cfg(target_arch = "x86_64")]
        {
            let (avx512, avx2) = (x86::Avx512::detect(), x86::Avx2::detect());
            available.extend(avx512.zip(x86::Vnni::detect()).map(|(lanes, dot)| Self::Avx512Vnni(lanes, dot)));
            available.extend(avx512.map(Self::Avx512));
            available.extend(avx2.zip(x86::AvxVnni::detect()).map(|(lanes, dot)| Self::Avx2Vnni(lanes, dot)));
            available.extend(avx2.map(Self::Avx2));
        }
        #[cfg(target_arch = "aarch64")]
        {
            available.extend(MatrixProduct::detect().map(Self::NeonMatrixProduct));
            available.extend(DotProduct::detect().map(Self::NeonDotProduct));
            // Apple's cores make no more products a cycle with `smmla` than with `sdot`, which needs no shuffles.
            if cfg!(target_vendor = "apple") {
                available.reverse();
            }
        }
        available.push(Self::Portable);
        available
    }
}

/// A vector of 32-bit lanes on one instruction set. Loads and stores touch the first `LEN` elements of a slice.
pub(crate) trait Lanes: Copy {
    const LEN: usize;
    /// The most rows whose sums for one panel of floats fit in registers, beside the weights.
    const MAX_ROWS: usize;
    type Ints: Copy;
    type Floats: Copy;

    /// Runs `work`, which must be inlined, with these instructions enabled.
    fn vectorize(self, work: impl FnOnce());

    fn load(self, words: &[u32]) -> Self::Ints;
    fn store(self, a: Self::Ints, words: &mut [u32]);
    fn splat(self, value: i32) -> Self::Ints;
    fn and(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn xor(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn add(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn shift_left(self, a: Self::Ints, bits: usize) -> Self::Ints;
    fn shift_right(self, a: Self::Ints, bits: usize) -> Self::Ints;
    fn shift_right_signed(self, a: Self::Ints, bits: usize) -> Self::Ints;

    fn to_floats(self, a: Self::Ints) -> Self::Floats;
    fn cast_to_floats(self, bits: Self::Ints) -> Self::Floats;
    fn cast_to_ints(self, a: Self::Floats) -> Self::Ints;
    fn load_halves(self, halves: &[u16]) -> Self::Floats;
    fn load_bf16(self, halves: &[u16]) -> Self::Floats;
    fn load_floats(self, values: &[f32]) -> Self::Floats;
    fn store_floats(self, a: Self::Floats, values: &mut [f32]);
    fn splat_float(self, value: f32) -> Self::Floats;
    fn add_floats(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn multiply(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn divide(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn multiply_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;

    /// Replaces each byte, which is below 16, with that entry of `table`.
    fn look_up(self, table: &[u8; 16], indices: Self::Ints) -> Self::Ints;
    /// Byte `index` of each lane, in the bytes where `PLACES` has a 1. The others are zero.
    fn byte<const PLACES: i32>(self, a: Self::Ints, index: usize) -> Self::Ints;
    /// Multiplies unsigned bytes by signed ones, and adds each two neighbours into 16 bits, which they must fit.
    fn multiply_bytes(self, unsigned: Self::Ints, signed: Self::Ints) -> Self::Ints;
    /// Adds 16-bit numbers, which may wrap.
    fn add_shorts(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// The high byte of each 16-bit number, with its sign.
    fn high_bytes(self, a: Self::Ints) -> Self::Ints;
    /// Multiplies 16-bit numbers, and adds the two products of each lane.
    fn multiply_shorts(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;

    /// Hides where `a` came from. The compiler would regroup a long sum, and its terms would not fit in the registers.
    #[inline(always)]
    fn opaque(self, a: Self::Ints) -> Self::Ints {
        a
    }

    /// The bits of `mask` in `a >> shift`.
    #[inline(always)]
    fn field(self, a: Self::Ints, shift: usize, mask: i32) -> Self::Ints {
        self.and(self.shift_right(a, shift), self.splat(mask))
    }
}

/// A mask with `byte` in every byte.
pub(super) const fn in_each_byte(byte: u8) -> i32 {
    i32::from_ne_bytes([byte; 4])
}
