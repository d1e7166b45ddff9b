//! How many rows, sequences and anchors a model may have at once.

use decode_checkpoint::Architecture;
use decode_core::Limits;

use super::gpu::Gpu;
use super::kernels::call::Pool;
use super::kernels::numbers::Format;
use super::places::Reach;
use super::store::Layout;

/// wgpu does not say how much memory is free, so these are what a small GPU can spare. The first is for the states of
/// running sequences, and the second for anchors, and as much again for ended sequences.
const TIPS_BYTES: usize = 1 << 30;
const ANCHORS_BYTES: usize = 256 << 20;
/// However large a state is, a chat can reuse its system turn and its last turn, and a draft or a search can branch.
const FEWEST_ANCHORS: usize = 4;
const FEWEST_TIPS: usize = 8;

pub(super) fn limits(architecture: &Architecture, gpu: &Gpu, stores: &[Layout], reach: Reach) -> Limits {
    let bytes = |pool: Pool, rows: usize| -> usize {
        stores.iter().filter(|store| store.pool == pool).map(|store| rows * store.row_bytes(Format::F32)).sum()
    };
    let state = bytes(Pool::States, 1) + bytes(Pool::Convolved, reach.convolution.unwrap_or(0));
    let anchor = state + bytes(Pool::Windowed, reach.window.unwrap_or(0));
    let fitting = |room: usize, bytes: usize| room.checked_div(bytes).unwrap_or(usize::MAX);
    let remembered = fitting(ANCHORS_BYTES, anchor).max(FEWEST_ANCHORS);
    Limits::new(architecture.vocab_size)
        .context(architecture.context)
        // A call's logits must fit one buffer.
        .rows_per_call((gpu.largest_buffer() / (4 * architecture.vocab_size)).max(1))
        .tips(fitting(TIPS_BYTES, state).max(FEWEST_TIPS).saturating_add(remembered))
        .remembered(remembered)
}
