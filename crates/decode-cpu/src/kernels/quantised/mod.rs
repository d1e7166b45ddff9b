//! Products with quantised weights, in integers.
//!
//! A panel has 32 columns, one for each output. Each lane of a vector holds four neighbouring codes of one column, and
//! multiplies them by four 8-bit inputs at a stroke. A group of 32 inputs is summed exactly, in integers, and then
//! scaled and added to the output. So the result does not depend on the instructions that made the sum.
#![allow(
    clippy::needless_range_loop,
    reason = "an iterator's adapter is not always inlined into a kernel, and one call makes it several times slower"
)]

mod codes;
mod dot;
mod format;
mod header;
mod inputs;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pace;
mod product;
mod shorts;
mod unpack;
#[cfg(target_arch = "x86_64")]
mod vnni;

pub(crate) use codes::{Words, write_codes};
pub(crate) use format::{BlockFormat, with_constant_format};
pub(crate) use inputs::{InputGroup, quantise_inputs};
use product::multiply;
use shorts::InShorts;

use super::lanes::{Vectors, with_portable_lanes};
use crate::activations::Line;
use crate::stripes::Panel;

/// The columns of a panel.
pub(crate) const COLUMNS: usize = 32;
/// The inputs that share a scale.
pub(crate) const GROUP: usize = 32;

/// One panel of weights, and the rows that it multiplies.
pub(crate) struct Product<'a> {
    pub(crate) format: BlockFormat,
    pub(crate) panel: Panel<'a>,
    /// `[input / 32][row]`.
    pub(crate) inputs: &'a [InputGroup],
    /// `[column / 16][row]`. The product is added to it.
    pub(crate) output: &'a mut [Line],
}

pub(crate) fn multiply_blocks(vectors: Vectors, product: Product<'_>) {
    // One vector's codes take 8 registers, so there is room for two vectors where there are 32.
    match vectors {
        #[cfg(target_arch = "x86_64")]
        Vectors::Avx512Vnni(lanes, dot) => multiply::<_, _, 2, 2>(lanes, dot, product),
        #[cfg(target_arch = "x86_64")]
        Vectors::Avx512(lanes) => multiply::<_, _, 2, 1>(lanes, InShorts, product),
        #[cfg(target_arch = "x86_64")]
        Vectors::Avx2Vnni(lanes, dot) => multiply::<_, _, 1, 2>(lanes, dot, product),
        #[cfg(target_arch = "x86_64")]
        Vectors::Avx2(lanes) => multiply::<_, _, 1, 1>(lanes, InShorts, product),
        #[cfg(target_arch = "aarch64")]
        Vectors::NeonMatrixProduct(dot) => multiply::<_, _, 2, 2>(dot.dot_product().lanes(), dot, product),
        #[cfg(target_arch = "aarch64")]
        Vectors::NeonDotProduct(dot) => multiply::<_, _, 2, 2>(dot.lanes(), dot, product),
        Vectors::Portable => with_portable_lanes!(lanes => multiply::<_, _, 1, 1>(lanes, InShorts, product)),
    }
}

/// Whether those products use [`InShorts`].
fn sums_in_shorts(vectors: Vectors) -> bool {
    match vectors {
        #[cfg(target_arch = "x86_64")]
        Vectors::Avx512(_) | Vectors::Avx2(_) => true,
        other => matches!(other, Vectors::Portable),
    }
}
