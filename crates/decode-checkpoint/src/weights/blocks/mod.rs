//! GGML's quantised blocks, and the numbers that they stand for.

mod factors;
mod grid;
mod k;
mod simple;

use std::fmt;

use half::f16;

pub use self::factors::{Coding, Factors, Groups, Levels};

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
    /// 16 groups of 16 codes of 2 bits, each group with a 4-bit scale and offset.
    Q2K,
    /// 16 groups of 16 codes of 3 bits, less 4, each group with a 6-bit scale.
    Q3K,
    /// 8 groups of 32 codes of 4 bits, each group with a 6-bit scale and offset.
    Q4K,
    /// 8 groups of 32 codes of 5 bits, each group with a 6-bit scale and offset.
    Q5K,
    /// 16 groups of 16 codes of 6 bits, less 32, each group with an 8-bit scale.
    Q6K,
    /// 32 codes of 4 bits that index a fixed table of levels, and a scale.
    Iq4Nl,
    /// 8 groups of 32 codes with the levels of [`Iq4Nl`](Self::Iq4Nl), each group with a 6-bit scale.
    Iq4Xs,
    /// 32 floating-point numbers of 4 bits, and a power of two.
    Mxfp4,
    /// 64 points of a grid of 512, each 4 odd numbers up to 15, with their signs and a 4-bit scale for each 32 numbers.
    Iq3S,
    /// 64 points of a grid of 256, with their signs and a 4-bit scale for each 32 numbers.
    Iq3Xxs,
    /// 32 points of a grid of 1,024, with their signs and a 4-bit scale for each 16 numbers.
    Iq2S,
    /// 32 points of a grid of 512, with their signs and a 4-bit scale for each 16 numbers.
    Iq2Xs,
    /// 32 points of a grid of 256, with their signs and a 4-bit scale for each 32 numbers.
    Iq2Xxs,
    /// 32 points of a grid of 2,048, with a shift and a 3-bit scale for each 32 numbers.
    Iq1S,
    /// 32 points of the same grid, each with a shift, and a 3-bit scale for each 16 numbers.
    Iq1M,
}

struct Format {
    name: &'static str,
    /// GGML's number for the type.
    id: u32,
    numbers: usize,
    bytes: usize,
    factor: fn(&[u8], &mut Factors),
}

impl BlockType {
    /// Every type.
    pub const ALL: &[Self] = &[
        Self::Q8_0,
        Self::Q4_0,
        Self::Q4_1,
        Self::Q5_0,
        Self::Q5_1,
        Self::Q2K,
        Self::Q3K,
        Self::Q4K,
        Self::Q5K,
        Self::Q6K,
        Self::Iq4Nl,
        Self::Iq4Xs,
        Self::Mxfp4,
        Self::Iq3S,
        Self::Iq3Xxs,
        Self::Iq2S,
        Self::Iq2Xs,
        Self::Iq2Xxs,
        Self::Iq1S,
        Self::Iq1M,
    ];

    const fn format(self) -> Format {
        match self {
            Self::Q8_0 => Format { name: "Q8_0", id: 8, numbers: 32, bytes: 34, factor: simple::q8_0 },
            Self::Q4_0 => Format { name: "Q4_0", id: 2, numbers: 32, bytes: 18, factor: simple::q4_0 },
            Self::Q4_1 => Format { name: "Q4_1", id: 3, numbers: 32, bytes: 20, factor: simple::q4_1 },
            Self::Q5_0 => Format { name: "Q5_0", id: 6, numbers: 32, bytes: 22, factor: simple::q5_0 },
            Self::Q5_1 => Format { name: "Q5_1", id: 7, numbers: 32, bytes: 24, factor: simple::q5_1 },
            Self::Q2K => Format { name: "Q2_K", id: 10, numbers: 256, bytes: 84, factor: k::q2_k },
            Self::Q3K => Format { name: "Q3_K", id: 11, numbers: 256, bytes: 110, factor: k::q3_k },
            Self::Q4K => Format { name: "Q4_K", id: 12, numbers: 256, bytes: 144, factor: k::q4_k },
            Self::Q5K => Format { name: "Q5_K", id: 13, numbers: 256, bytes: 176, factor: k::q5_k },
            Self::Q6K => Format { name: "Q6_K", id: 14, numbers: 256, bytes: 210, factor: k::q6_k },
            Self::Iq4Nl => Format { name: "IQ4_NL", id: 20, numbers: 32, bytes: 18, factor: simple::q4_0 },
            Self::Iq4Xs => Format { name: "IQ4_XS", id: 23, numbers: 256, bytes: 136, factor: k::iq4_xs },
            Self::Mxfp4 => Format { name: "MXFP4", id: 39, numbers: 32, bytes: 17, factor: simple::mxfp4 },
            Self::Iq3S => Format { name: "IQ3_S", id: 21, numbers: 256, bytes: 110, factor: grid::iq3_s },
            Self::Iq3Xxs => Format { name: "IQ3_XXS", id: 18, numbers: 256, bytes: 98, factor: grid::iq3_xxs },
            Self::Iq2S => Format { name: "IQ2_S", id: 22, numbers: 256, bytes: 82, factor: grid::iq2_s },
            Self::Iq2Xs => Format { name: "IQ2_XS", id: 17, numbers: 256, bytes: 74, factor: grid::iq2_xs },
            Self::Iq2Xxs => Format { name: "IQ2_XXS", id: 16, numbers: 256, bytes: 66, factor: grid::iq2_xxs },
            Self::Iq1S => Format { name: "IQ1_S", id: 19, numbers: 256, bytes: 50, factor: grid::iq1_s },
            Self::Iq1M => Format { name: "IQ1_M", id: 29, numbers: 256, bytes: 56, factor: grid::iq1_m },
        }
    }

    /// GGML's number for the type, as a GGUF file stores it.
    pub const fn id(self) -> u32 {
        self.format().id
    }

    /// How many numbers a block holds.
    pub const fn numbers(self) -> usize {
        self.format().numbers
    }

    /// The size of a block.
    pub const fn bytes(self) -> usize {
        self.format().bytes
    }

    /// Takes one block apart, and leaves in `factors` those that its [`coding`](Self::coding) has.
    ///
    /// # Panics
    /// If `block` is not one block.
    pub fn factor(self, block: &[u8], factors: &mut Factors) {
        assert!(block.len() == self.bytes(), "{} bytes are not one {self} block", block.len());
        (self.format().factor)(block, factors);
    }

    /// Appends the numbers of `blocks` to `values`.
    ///
    /// # Panics
    /// If `blocks` is not a whole number of blocks.
    pub fn dequantize(self, blocks: &[u8], values: &mut Vec<f32>) {
        let Format { numbers, bytes, factor, .. } = self.format();
        assert!(blocks.len().is_multiple_of(bytes), "{} bytes are not whole {self} blocks", blocks.len());
        values.reserve(blocks.len() / bytes * numbers);
        let (coding, mut factors) = (self.coding(), Factors::default());
        for block in blocks.chunks_exact(bytes) {
            factor(block, &mut factors);
            factors.multiply(coding, numbers, values);
        }
    }
}

impl fmt::Display for BlockType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.format().name)
    }
}

fn word_at(bytes: &[u8], offset: usize) -> u16 {
    u16::from_le_bytes([bytes[offset], bytes[offset + 1]])
}

fn half_at(bytes: &[u8], offset: usize) -> f32 {
    f16::from_bits(word_at(bytes, offset)).to_f32()
}

/// Field `index` of a row of fields of `width` bits, which starts at the lowest bit. The width divides 8.
fn field(bytes: &[u8], width: usize, index: usize) -> u8 {
    (bytes[index * width / 8] >> (index * width % 8)) & ((1 << width) - 1)
}
