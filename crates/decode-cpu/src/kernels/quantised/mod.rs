//! Products with quantised weights, in integers.
//!
//! A panel has 32 columns, one for each output. Each lane of a vector holds four neighbouring codes of one column, and
//! multiplies them by four 8-bit inputs at a stroke. A group of 32 inputs is summed exactly, in integers, and then
//! scaled and added to the output. So the result does not depend on the instructions that made the sum.

mod dot;
mod inputs;
mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod product;
mod unpack;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use inputs::{InputGroup, quantise_inputs};
pub(crate) use unpack::BlockFormat;

use crate::activations::Line;

/// The columns of a panel.
pub(crate) const COLUMNS: usize = 32;
/// The inputs that share a scale.
pub(crate) const GROUP: usize = 32;

/// The instructions that multiply small integers. Each variant holds the proof that this processor has them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Integers {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(x86::Avx512, x86::Vnni),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "aarch64")]
    NeonDotProduct(neon::DotProduct),
    Portable,
}

impl Integers {
    /// Those of this processor, best first.
    pub(crate) fn available() -> Vec<Self> {
        let mut available = Vec::new();
        #[cfg(target_arch = "x86_64")]
        {
            let avx512 = x86::Avx512::detect();
            available.extend(avx512.zip(x86::Vnni::detect()).map(|(lanes, dot)| Self::Avx512Vnni(lanes, dot)));
            available.extend(avx512.map(Self::Avx512));
            available.extend(x86::Avx2::detect().map(Self::Avx2));
        }
        #[cfg(target_arch = "aarch64")]
        available.extend(neon::DotProduct::detect().map(Self::NeonDotProduct));
        available.push(Self::Portable);
        available
    }
}

/// One panel of weights, and the rows that it multiplies.
pub(crate) struct Product<'a> {
    pub(crate) format: BlockFormat,
    pub(crate) panel: &'a [u8],
    /// `[input / 32][row]`.
    pub(crate) inputs: &'a [InputGroup],
    /// `[column / 16][row]`. The product is added to it.
    pub(crate) output: &'a mut [Line],
}

pub(crate) fn multiply_blocks(integers: Integers, product: Product<'_>) {
    match integers {
        #[cfg(target_arch = "x86_64")]
        Integers::Avx512Vnni(lanes, dot) => dot.run(lanes, product),
        #[cfg(target_arch = "x86_64")]
        Integers::Avx512(lanes) => lanes.run(product),
        #[cfg(target_arch = "x86_64")]
        Integers::Avx2(lanes) => lanes.run(product),
        #[cfg(target_arch = "aarch64")]
        Integers::NeonDotProduct(dot) => dot.run(product),
        Integers::Portable => portable::run(product),
    }
}
