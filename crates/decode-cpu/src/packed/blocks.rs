//! Rows of GGML's blocks into the panels that the quantised kernels read.

use crate::kernels::quantised::{BlockFormat, COLUMNS, Words, with_constant_format, write_codes};

/// Interleaves up to 32 `rows` of blocks into `panel`.
pub(super) fn pack(format: BlockFormat, rows: &[u8], panel: &mut [u8]) {
    let (block_bytes, row_bytes) = (format.bytes(), panel.len() / COLUMNS);
    let (halves, words) = format.halves_and_words();
    let mut read = vec![[0; COLUMNS]; words.len() / size_of::<u32>()];
    for (index, packed) in panel.chunks_exact_mut(COLUMNS * block_bytes).enumerate() {
        let (packed_halves, packed_words) = packed.split_at_mut(COLUMNS * halves.len());
        let packed_halves: &mut [[u16; COLUMNS]] = bytemuck::cast_slice_mut(packed_halves);
        for (column, row) in rows.chunks_exact(row_bytes).enumerate() {
            let block = &row[index * block_bytes..][..block_bytes];
            for (packed, &half) in packed_halves.iter_mut().zip(block[halves.clone()].as_chunks().0) {
                packed[column] = u16::from_le_bytes(half);
            }
            for (read, &word) in read.iter_mut().zip(block[words.clone()].as_chunks().0) {
                read[column] = u32::from_le_bytes(word);
            }
        }
        // With a constant format, the loop over columns is vectorised.
        with_constant_format!(format, FORMAT => rearrange(FORMAT, &read, bytemuck::cast_slice_mut(packed_words)));
    }
}

/// Writes a block's words, which are `read` as GGML has them, in the kernels' order.
#[inline(always)]
fn rearrange(format: BlockFormat, read: &[Words], packed: &mut [Words]) {
    let (scales, codes) = packed.split_at_mut(format.scale_words());
    let scales_are_last = matches!(format, BlockFormat::Q3K | BlockFormat::Q6K);
    let (read_scales, read_codes) = match scales_are_last {
        true => (&read[codes.len()..], &read[..codes.len()]),
        false => read.split_at(scales.len()),
    };
    scales.copy_from_slice(read_scales);
    for (group, packed) in codes.chunks_exact_mut(format.stored_bits()).enumerate() {
        for column in 0..COLUMNS {
            let mut quads = [0; 8];
            for (quad, codes) in quads.iter_mut().enumerate() {
                *codes = read_quad(format, read_codes, column, group, quad);
            }
            for (packed, word) in packed.iter_mut().zip(write_codes(format.stored_bits(), quads)) {
                packed[column] = word;
            }
        }
    }
}

/// Four neighbouring codes of a column, a byte each and unsigned.
#[inline(always)]
fn read_quad(format: BlockFormat, words: &[Words], column: usize, group: usize, quad: usize) -> u32 {
    let field = |word: usize, shift: usize, mask: u8| (words[word][column] >> shift) & u32::from_ne_bytes([mask; 4]);
    // In the K types, each four groups share words.
    let (half, place) = (group / 4, group % 4);
    match format {
        BlockFormat::Q8_0 => words[quad][column] ^ 0x8080_8080,
        BlockFormat::Q5_0 | BlockFormat::Q5_1 => {
            // A word has the fifth bits in order. The product moves bit `b` of a quad's four to byte `b`.
            let fifth_bits = (((words[0][column] >> (4 * quad)) & 15) * 0x0020_4081) & 0x0101_0101;
            field(1 + quad % 4, quad / 4 * 4, 15) | fifth_bits << 4
        }
        BlockFormat::Q2K => field(half * 8 + quad, 2 * place, 3),
        BlockFormat::Q3K => field(8 + half * 8 + quad, 2 * place, 3) | field(quad, group, 1) << 2,
        BlockFormat::Q4K => field(group / 2 * 8 + quad, group % 2 * 4, 15),
        BlockFormat::Q5K => field(8 + group / 2 * 8 + quad, group % 2 * 4, 15) | field(quad, group, 1) << 4,
        BlockFormat::Q6K => {
            field(half * 16 + place % 2 * 8 + quad, place / 2 * 4, 15) | field(32 + half * 8 + quad, 2 * place, 3) << 4
        }
        BlockFormat::Q4_0
        | BlockFormat::Q4_1
        | BlockFormat::Iq4Nl
        | BlockFormat::Iq4Xs
        | BlockFormat::Iq3S
        | BlockFormat::Mxfp4 => field(4 * group + quad % 4, quad / 4 * 4, 15),
    }
}
