//! The blocks that a kernel reads in another layout than the file's. Their numbers stay exactly the same.

use decode_checkpoint::BlockType;
use half::f16;

use crate::kernels::quantised::{BlockFormat, GROUP};

/// `blocks` of the file's type in the layout of `format`, which is written to `buffer` if it differs.
pub(super) fn for_kernel<'a>(format: BlockFormat, blocks: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
    let rewrite = match format {
        BlockFormat::Iq4Xs => iq4_xs,
        BlockFormat::Iq3S => iq3_s,
        BlockFormat::Mxfp4 => mxfp4,
        _ => return blocks,
    };
    buffer.clear();
    blocks.chunks_exact(format.block_type().bytes()).for_each(|block| rewrite(block, buffer));
    buffer
}

fn iq4_xs(block: &[u8], out: &mut Vec<u8>) {
    let (high_bits, low_bits) = (u16::from_le_bytes([block[2], block[3]]), &block[4..8]);
    out.extend_from_slice(&block[..2]);
    for group in 0..8 {
        let high = (high_bits >> (2 * group)) as u8 & 3;
        out.push((nibble(low_bits, group) | (high << 4)).wrapping_sub(32));
    }
    out.extend_from_slice(&block[8..]);
}

fn iq3_s(block: &[u8], out: &mut Vec<u8>) {
    const SCALES: usize = 106;
    out.extend_from_slice(&block[..2]);
    out.extend((0..8).map(|group| 1 + 2 * nibble(&block[SCALES..], group)));

    // With every scale at 1, the numbers are the grid's own.
    let (mut unscaled, mut levels) = ([0; BlockType::Iq3S.bytes()], Vec::new());
    unscaled[..2].copy_from_slice(&f16::ONE.to_le_bytes());
    unscaled[2..SCALES].copy_from_slice(&block[2..SCALES]);
    BlockType::Iq3S.dequantize(&unscaled, &mut levels);
    let code = |level: f32| (level + 15.0) as u8 / 2;
    for group in levels.chunks_exact(GROUP) {
        let (low, high) = group.split_at(GROUP / 2);
        out.extend(low.iter().zip(high).map(|(&low, &high)| code(low) | (code(high) << 4)));
    }
}

fn mxfp4(block: &[u8], out: &mut Vec<u8>) {
    // The scale is 2^(e - 128), since the levels are doubled. The two smallest are subnormal.
    let scale = match u16::from(block[0]) {
        exponent @ 0..2 => 0x20 << exponent,
        exponent => (exponent - 1) << 7,
    };
    out.extend_from_slice(&u16::to_le_bytes(scale));
    out.extend_from_slice(&block[1..]);
}

fn nibble(bytes: &[u8], index: usize) -> u8 {
    (bytes[index / 2] >> (index % 2 * 4)) & 15
}
