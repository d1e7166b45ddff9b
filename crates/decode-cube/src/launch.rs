//! The host's side of launching a kernel that scans logits.

use burn_cubecl::cubecl::calculate_cube_count_elemwise;
use burn_cubecl::cubecl::prelude::{BufferArg, Client, CubeCount, CubeDim};
use burn_cubecl::cubecl::server::Handle;

use crate::groups::COLUMNS;

/// The most buffers that one of the kernels binds, with that of its scalars.
const BINDINGS: u32 = 7;
/// More shared memory than any of the kernels takes.
const SHARED_BYTES: usize = 12 << 10;

/// Whether the device has all that the kernels need. Any that meets WebGPU's default limits does.
pub fn can_scan(client: &Client) -> bool {
    let hardware = &client.properties().hardware;
    hardware.max_units_per_cube as usize >= COLUMNS
        && hardware.max_cube_dim.0 as usize >= COLUMNS
        && hardware.max_shared_memory_size >= SHARED_BYTES
        && hardware.max_bindings >= BINDINGS
}

/// The bytes of the largest buffer that a kernel can use. Kernels index with 32 bits, and some drivers with 31.
pub fn largest_buffer(client: &Client) -> usize {
    client.properties().memory.max_page_size.min(i32::MAX as u64) as usize
}

/// A whole buffer as the 32-bit words of a kernel's argument.
#[allow(unsafe_code, reason = "a kernel's launch")]
pub fn words(handle: &Handle) -> BufferArg {
    let length = (handle.size_in_used() as usize).div_ceil(size_of::<u32>());
    // SAFETY: The length is the buffer's own. CubeCL's runtimes pad a buffer to whole words.
    unsafe { BufferArg::from_raw_parts(handle.clone(), length) }
}

/// Enough cubes of [`COLUMNS`] threads to have `threads`. There can be more, so a kernel must check its position.
pub fn cube_count(client: &Client, threads: usize) -> (CubeCount, CubeDim) {
    let dim = CubeDim::new_1d(COLUMNS as u32);
    (calculate_cube_count_elemwise(client, threads, dim), dim)
}
