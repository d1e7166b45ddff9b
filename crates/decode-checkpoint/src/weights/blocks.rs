//! GGML's quantised blocks, and the numbers that they stand for.

use std::fmt;

use half::f16;

/// A way to store a run of numbers as small integers with shared scales. The layouts are GGML's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BlockType {
    /// 32 signed bytes and a scale.
    Q8_0,
    /// 32 codes of 4 bits, less 8, and a scale.
    Q4_0,
    /// 32 codes of 4 bits, a scale and an offset.
    Q4_1,
    /// 32 codes of 5 bits, less 16, and a scale.
    Q5_0,
    /// 32 codes of 5 bits, a scale and an offset.
    Q5_1,
    /// 8 groups of 32 codes of 4 bits, each group with a 6-bit scale and offset.
    Q4K,
    /// 8 groups of 32 codes of 5 bits, each group with a 6-bit scale and offset.
    Q5K,
    /// 16 groups of 16 codes of 6 bits, less 32, each group with an 8-bit scale.
    Q6K,
    /// 32 codes of 4 bits that index a fixed table of levels, and a scale.
    Iq4Nl,
}

/// The levels that the codes of [`BlockType::Iq4Nl`] index.
const IQ4_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

impl BlockType {
    /// How many numbers a block holds.
    pub const fn numbers(self) -> usize {
        match self {
            Self::Q8_0 | Self::Q4_0 | Self::Q4_1 | Self::Q5_0 | Self::Q5_1 | Self::Iq4Nl => 32,
            Self::Q4K | Self::Q5K | Self::Q6K => 256,
        }
    }

    /// The size of a block.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Q8_0 => 34,
            Self::Q4_0 | Self::Iq4Nl => 18,
            Self::Q4_1 => 20,
            Self::Q5_0 => 22,
            Self::Q5_1 => 24,
            Self::Q4K => 144,
            Self::Q5K => 176,
            Self::Q6K => 210,
        }
    }

    /// Appends the numbers of `blocks` to `values`.
    ///
    /// # Panics
    /// If `blocks` is not a whole number of blocks.
    pub fn dequantize(self, blocks: &[u8], values: &mut Vec<f32>) {
        assert!(blocks.len().is_multiple_of(self.bytes()), "{} bytes are not whole {self} blocks", blocks.len());
        values.reserve(blocks.len() / self.bytes() * self.numbers());
        for block in blocks.chunks_exact(self.bytes()) {
            let scale = half_at(block, 0);
            match self {
                Self::Q8_0 => values.extend(block[2..].iter().map(|&code| scale * f32::from(code as i8))),
                Self::Q4_0 => values.extend(four_bits(&block[2..]).map(|code| scale * (f32::from(code) - 8.0))),
                Self::Q5_0 => values.extend(five_bits(&block[2..]).map(|code| scale * (f32::from(code) - 16.0))),
                Self::Q4_1 => {
                    let offset = half_at(block, 2);
                    values.extend(four_bits(&block[4..]).map(|code| scale * f32::from(code) + offset));
                }
                Self::Q5_1 => {
                    let offset = half_at(block, 2);
                    values.extend(five_bits(&block[4..]).map(|code| scale * f32::from(code) + offset));
                }
                Self::Iq4Nl => {
                    values.extend(four_bits(&block[2..]).map(|code| scale * f32::from(IQ4_LEVELS[usize::from(code)])));
                }
                Self::Q4K => groups_with_offsets(&block[..16], &[0; 32], &block[16..], values),
                Self::Q5K => groups_with_offsets(&block[..16], &block[16..48], &block[48..], values),
                Self::Q6K => six_bit_groups(block, values),
            }
        }
    }
}

impl fmt::Display for BlockType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Q8_0 => "Q8_0",
            Self::Q4_0 => "Q4_0",
            Self::Q4_1 => "Q4_1",
            Self::Q5_0 => "Q5_0",
            Self::Q5_1 => "Q5_1",
            Self::Q4K => "Q4_K",
            Self::Q5K => "Q5_K",
            Self::Q6K => "Q6_K",
            Self::Iq4Nl => "IQ4_NL",
        })
    }
}

fn half_at(bytes: &[u8], offset: usize) -> f32 {
    f16::from_le_bytes([bytes[offset], bytes[offset + 1]]).to_f32()
}

/// The codes in 16 bytes: all the low halves, then all the high ones.
fn four_bits(bytes: &[u8]) -> [u8; 32] {
    std::array::from_fn(|index| (bytes[index % 16] >> (index / 16 * 4)) & 15)
}

/// The codes in 4 bytes of fifth bits and 16 bytes of the other four.
fn five_bits(bytes: &[u8]) -> [u8; 32] {
    let (fifth_bits, low) = (&bytes[..4], four_bits(&bytes[4..]));
    std::array::from_fn(|index| low[index] | (((fifth_bits[index / 8] >> (index % 8)) & 1) << 4))
}

/// A block of Q4_K or Q5_K. `head` has the units of scales and offsets, then 12 bytes of those of the groups.
fn groups_with_offsets(head: &[u8], fifth_bits: &[u8], low_bits: &[u8], values: &mut Vec<f32>) {
    let (scale_unit, offset_unit, packed) = (half_at(head, 0), half_at(head, 2), &head[4..]);
    for group in 0..8 {
        // The first four groups take six bits of a byte each, and the last four take the two bits left over.
        let (scale, offset) = if group < 4 {
            (packed[group] & 63, packed[group + 4] & 63)
        } else {
            let low = packed[group + 4];
            ((low & 15) | (packed[group - 4] >> 6 << 4), (low >> 4) | (packed[group] >> 6 << 4))
        };
        let (scale, offset) = (scale_unit * f32::from(scale), offset_unit * f32::from(offset));
        values.extend(low_bits[group / 2 * 32..][..32].iter().zip(fifth_bits).map(|(low, fifth)| {
            let code = ((low >> (group % 2 * 4)) & 15) | (((fifth >> group) & 1) << 4);
            scale * f32::from(code) - offset
        }));
    }
}

/// A block of Q6_K. Each half of it spreads over 64 bytes of low bits and 32 bytes of high ones.
fn six_bit_groups(block: &[u8], values: &mut Vec<f32>) {
    let (low_bits, high_bits, scales, unit) = (&block[..128], &block[128..192], &block[192..208], half_at(block, 208));
    values.extend((0..256).map(|index| {
        let (half, place) = (index / 128, index % 128);
        let low = (low_bits[half * 64 + place % 64] >> (place / 64 * 4)) & 15;
        let high = (high_bits[half * 32 + place % 32] >> (place / 32 * 2)) & 3;
        unit * f32::from(scales[index / 16] as i8) * (f32::from(low | (high << 4)) - 32.0)
    }));
}
