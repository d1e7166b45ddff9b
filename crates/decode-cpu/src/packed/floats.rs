//! Rows of f32, f16 or bf16 weights, into panels.

use crate::kernels::Format;

/// Writes `rows`, as the file has them, into a panel of `width` columns.
pub(super) fn pack(format: Format, rows: &[u8], row_bytes: usize, panel: &mut [u8], width: usize) {
    match format {
        Format::F16 => transpose::<2>(rows, row_bytes, panel, width),
        Format::F32 | Format::Bf16 => transpose::<4>(rows, row_bytes, panel, width),
    }
}

/// Writes element `i` of row `r`, of `N` little-endian bytes, to `panel[i * width + r]`.
fn transpose<const N: usize>(rows: &[u8], row_bytes: usize, panel: &mut [u8], width: usize) {
    // A block's lines stay in the first-level cache until every row has filled its column.
    const BLOCK: usize = 64;
    for (index, block) in panel.as_chunks_mut::<N>().0.chunks_mut(BLOCK * width).enumerate() {
        for (column, row) in rows.chunks_exact(row_bytes).enumerate() {
            let row = &row[row_bytes.min(index * BLOCK * N)..row_bytes.min((index + 1) * BLOCK * N)];
            let (elements, tail) = row.as_chunks::<N>();
            for (line, element) in block.chunks_exact_mut(width).zip(elements) {
                line[column] = *element;
            }
            if !tail.is_empty() {
                block[elements.len() * width + column][..tail.len()].copy_from_slice(tail);
            }
        }
        if cfg!(target_endian = "big") {
            for element in block {
                element.reverse();
            }
        }
    }
}
