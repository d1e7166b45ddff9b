//! The kinds of block that have a kernel, and how each lies in a panel.
//!
//! A panel holds, block after block, the blocks of its 32 columns interleaved: first their 16-bit scales, as
//! `[half][column]`, and then the rest, as `[32-bit word][column]`. A *long* block has eight groups of 32 inputs, and its
//! first words hold their integer scales, as in GGML. Then come the codes, group by group, as `codes.rs` lays them out.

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

/// Evaluates a copy of `$body` for each format, in which `$constant` is that format.
macro_rules! with_constant_format {
    ($format:expr, $constant:ident => $body:expr) => {
        with_constant_format!(@ $format, $constant, $body, Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2K Q3K Q4K Q5K Q6K Iq4Nl Iq4Xs Iq3S Mxfp4)
    };
    (@ $format:expr, $constant:ident, $body:expr, $($name:ident)*) => {
        match $format {$(
            BlockFormat::$name => {
                const $constant: BlockFormat = BlockFormat::$name;
                $body
            }
        )*}
    };
}
pub(crate) use with_constant_format;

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

    /// That of a type which has a kernel.
    pub(crate) fn of(kind: BlockType) -> Option<Self> {
        Self::ALL.into_iter().find(|format| format.block_type() == kind)
    }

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

    /// Where a block has its 16-bit scales before it is packed, and where its words.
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
    pub(crate) const fn groups(self) -> usize {
        if self.is_long() { 8 } else { 1 }
    }

    #[inline(always)]
    pub(super) const fn is_long(self) -> bool {
        matches!(self, Self::Q2K | Self::Q3K | Self::Q4K | Self::Q5K | Self::Q6K | Self::Iq4Xs | Self::Iq3S)
    }

    /// The words of integer scales.
    #[inline(always)]
    pub(crate) const fn scale_words(self) -> usize {
        match self {
            Self::Q2K | Self::Q6K => 4,
            Self::Q3K | Self::Q4K | Self::Q5K => 3,
            Self::Iq4Xs | Self::Iq3S => 2,
            _ => 0,
        }
    }

    /// The width of a code in a panel, which is also the number of words in a group.
    #[inline(always)]
    pub(crate) const fn stored_bits(self) -> usize {
        match self {
            Self::Iq4Nl | Self::Iq4Xs | Self::Iq3S | Self::Mxfp4 => 4,
            _ => self.bits(),
        }
    }

    /// The width of a code once it is unpacked.
    #[inline(always)]
    pub(super) const fn bits(self) -> usize {
        match self {
            Self::Q2K => 2,
            Self::Q3K => 3,
            Self::Q4_0 | Self::Q4_1 | Self::Q4K => 4,
            Self::Q5_0 | Self::Q5_1 | Self::Q5K | Self::Iq3S | Self::Mxfp4 => 5,
            Self::Q6K => 6,
            Self::Q8_0 | Self::Iq4Nl | Self::Iq4Xs => 8,
        }
    }

    /// Whether something is added to all the weights of a group. If not, its codes are *centred*: the middle one
    /// stands for zero.
    #[inline(always)]
    pub(super) const fn has_offsets(self) -> bool {
        matches!(self, Self::Q4_1 | Self::Q5_1 | Self::Q2K | Self::Q3K | Self::Q4K | Self::Q5K)
    }

    /// Whether each half of a group has a scale of its own.
    #[inline(always)]
    pub(super) const fn scales_halves(self) -> bool {
        matches!(self, Self::Q2K | Self::Q3K | Self::Q6K)
    }

    /// Whether the integer scales can be negative.
    #[inline(always)]
    pub(super) const fn has_signed_scales(self) -> bool {
        matches!(self, Self::Q3K | Self::Q6K | Self::Iq4Xs)
    }
}
