//! Rows of GGML's blocks into the panels that the quantised kernels read.

use crate::kernels::quantised::{BlockFormat, COLUMNS};

/// Interleaves up to 32 `rows` of blocks into `panel`.
pub(super) fn pack(format: BlockFormat, rows: &[u8], panel: &mut [u8]) {
    let (block_bytes, row_bytes) = (format.bytes(), panel.len() / COLUMNS);
    let (halves, words) = format.halves_and_words();
    for (index, packed) in panel.chunks_exact_mut(COLUMNS * block_bytes).enumerate() {
        let (packed_halves, packed_words) = packed.split_at_mut(COLUMNS * halves.len());
        let packed_halves: &mut [[u16; COLUMNS]] = bytemuck::cast_slice_mut(packed_halves);
        let packed_words: &mut [[u32; COLUMNS]] = bytemuck::cast_slice_mut(packed_words);
        for (column, row) in rows.chunks_exact(row_bytes).enumerate() {
            let block = &row[index * block_bytes..][..block_bytes];
            for (packed, &half) in packed_halves.iter_mut().zip(block[halves.clone()].as_chunks().0) {
                packed[column] = u16::from_le_bytes(half);
            }
            for (packed, &word) in packed_words.iter_mut().zip(block[words.clone()].as_chunks().0) {
                packed[column] = u32::from_le_bytes(word);
            }
        }
        if matches!(format, BlockFormat::Q5_0 | BlockFormat::Q5_1) {
            packed_words[0] = packed_words[0].map(fifth_bits_by_quad);
        }
    }
}

/// Moves bit `4q + b` to bit `q` of byte `b`.
fn fifth_bits_by_quad(bits: u32) -> u32 {
    let mut moved = 0;
    for byte in 0..4 {
        // Every fourth bit, gathered in twos, then fours, then all eight.
        let ones = (bits >> byte) & 0x1111_1111;
        let twos = (ones | (ones >> 3)) & 0x0303_0303;
        let fours = (twos | (twos >> 6)) & 0x000F_000F;
        moved |= ((fours | (fours >> 12)) & 0xFF) << (8 * byte);
    }
    moved
}
