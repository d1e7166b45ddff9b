//! The kernels, each with the function that launches it.
//!
//! Sizes are arguments, so no kernel is compiled as a context grows. Units work together only through shared memory,
//! so the size of a subgroup does not matter, and 16-bit numbers travel in 32-bit words, so no device feature is needed.
//!
//! Kernels check no bounds, which would cost as much as their arithmetic. Each launching function instead checks the
//! sizes of its buffers on the host.

#![allow(unsafe_code, reason = "kernels are launched without bounds checks")]
#![allow(unreachable_pub, reason = "CubeCL's macros make public items")]

pub(super) mod attention;
pub(super) mod call;
pub(super) mod convolve;
pub(super) mod experts;
pub(super) mod layer_input;
pub(super) mod look_up;
pub(super) mod normalise;
pub(crate) mod numbers;
pub(super) mod product;
pub(super) mod recur;
pub(super) mod rows;
pub(super) mod weights;

use burn_cubecl::cubecl::prelude::BufferArg;
use burn_cubecl::cubecl::server::Handle;

/// The most units that a kernel here puts in one cube.
pub(super) const UNITS: usize = 256;
/// The most shared memory that one takes.
pub(super) const SHARED_BYTES: usize = 32 << 10;
/// The most buffers that one binds.
pub(super) const BINDINGS: u32 = 8;

/// A buffer of which a kernel uses at most the first `words` 32-bit words.
///
/// # Panics
/// If the buffer is smaller, which is a fault in this crate.
fn buffer(handle: &Handle, words: usize) -> BufferArg {
    assert!(4 * words as u64 <= handle.size_in_used(), "a kernel needs {words} words, and its buffer has fewer");
    // SAFETY: the buffer has that many words, as checked above, and no kernel asks for a buffer's length.
    unsafe { BufferArg::from_raw_parts(handle.clone(), words) }
}
