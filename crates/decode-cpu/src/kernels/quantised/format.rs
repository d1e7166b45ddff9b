//! The kinds of block that have a kernel, and how each lies in a panel.
//!
//! A panel holds, block after block, the blocks of its 32 columns interleaved: first their 16-bit scales, as
//! `[half][column]`, and then the rest, as `[32-bit word][column]`. The words are those of GGML's layout, in which four
//! neighbouring bytes already belong to four neighbouring inputs. Only the fifth bits of Q5_0 and Q5_1 are reordered,
//! so that bit `q` of byte `b` belongs to input `4q + b`.

use std::ops::Range;

use decode_checkpoint::BlockType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlockFormat {
    Q8_0,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q2K,
    Q3K,
    Q4K,
    Q5K,
    Q6K,
    Iq4Nl,
    /// Rewritten while loading, as a 16-bit scale, a signed byte that scales each group, and 4-bit codes as in Q4_0.
    Iq4Xs,
    /// Rewritten in the same way, since looking up its grid would take longer than reading 4 bits. Code `c` stands for
    /// `2c - 15`.
    Iq3S,
    /// Its exponent is widened to a bf16, so that a panel's blocks fill whole cache lines.
    Mxfp4,
}

impl BlockFormat {
    pub(crate) const ALL: [Self; 14] = [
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
        Self::Iq3S,
        Self::Mxfp4,
    ];

    /// The type in the file.
    pub(crate) const fn block_type(self) -> BlockType {
        match self {
            Self::Q8_0 => BlockType::Q8_0,
            Self::Q4_0 => BlockType::Q4_0,
            Self::Q4_1 => BlockType::Q4_1,
            Self::Q5_0 => BlockType::Q5_0,
            Self::Q5_1 => BlockType::Q5_1,
            Self::Q2K => BlockType::Q2K,
            Self::Q3K => BlockType::Q3K,
            Self::Q4K => BlockType::Q4K,
            Self::Q5K => BlockType::Q5K,
            Self::Q6K => BlockType::Q6K,
            Self::Iq4Nl => BlockType::Iq4Nl,
            Self::Iq4Xs => BlockType::Iq4Xs,
            Self::Iq3S => BlockType::Iq3S,
            Self::Mxfp4 => BlockType::Mxfp4,
        }
    }

    /// The size of a block in a panel. Kernels need it as a constant, which a call into another crate would not be.
    #[inline(always)]
    pub(crate) const fn bytes(self) -> usize {
        match self {
            Self::Q8_0 => 34,
            Self::Q4_0 | Self::Iq4Nl | Self::Mxfp4 => 18,
            Self::Q4_1 => 20,
            Self::Q5_0 => 22,
            Self::Q5_1 => 24,
            Self::Q2K => 84,
            Self::Q3K => 110,
            Self::Q4K => 144,
            Self::Q5K => 176,
            Self::Q6K => 210,
            Self::Iq4Xs | Self::Iq3S => 138,
        }
    }

    /// Where a block has its 16-bit scales, and where its words.
    #[inline(always)]
    pub(crate) const fn halves_and_words(self) -> (Range<usize>, Range<usize>) {
        let end = self.bytes();
        match self {
            Self::Q4_1 | Self::Q5_1 | Self::Q4K | Self::Q5K => (0..4, 4..end),
            Self::Q2K => (end - 4..end, 0..end - 4),
            Self::Q3K | Self::Q6K => (end - 2..end, 0..end - 2),
            _ => (0..2, 2..end),
        }
    }

    /// The groups of 32 inputs in a block.
    #[inline(always)]
    pub(super) const fn groups(self) -> usize {
        match self {
            Self::Q2K | Self::Q3K | Self::Q4K | Self::Q5K | Self::Q6K | Self::Iq4Xs | Self::Iq3S => 8,
            _ => 1,
        }
    }

    /// The width of a code once it is unpacked.
    #[inline(always)]
    pub(super) const fn bits(self) -> u32 {
        match self {
            Self::Q2K => 2,
            Self::Q3K => 3,
            Self::Q4_0 | Self::Q4_1 | Self::Q4K => 4,
            Self::Q5_0 | Self::Q5_1 | Self::Q5K | Self::Iq3S | Self::Mxfp4 => 5,
            Self::Q6K => 6,
            Self::Q8_0 | Self::Iq4Nl | Self::Iq4Xs => 8,
        }
    }
}
