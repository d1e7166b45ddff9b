//! What every type of block is made of, apart from where it keeps its bits.

use super::BlockType;

const IQ4_LEVELS: &[i8] = &[-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the values of a float with a sign, two bits of exponent and one of fraction.
const FP4_LEVELS: &[i8] = &[0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];
// The numbers in the points of the grids. Each is followed by its negative.
const IQ3_S_LEVELS: &[i8] = &[1, -1, 3, -3, 5, -5, 7, -7, 9, -9, 11, -11, 13, -13, 15, -15];
const IQ3_XXS_LEVELS: &[i8] = &[4, -4, 12, -12, 20, -20, 28, -28, 36, -36, 44, -44, 52, -52, 62, -62];
const IQ2_LEVELS: &[i8] = &[8, -8, 25, -25, 43, -43];
/// In eighths: -1, 0 and 1, each an eighth higher and an eighth lower.
const IQ1_LEVELS: &[i8] = &[-7, -9, 1, -1, 9, 7];

/// One block, taken apart by [`BlockType::factor`]. With its type's [`Coding`], number `i` of group `g` is
///
/// ```text
/// unit * (scales[g] - groups.zero) * level(codes[i]) + offset_unit * offsets[g]
/// ```
///
/// A type without groups has no `scales` and `offsets`, and a type without offsets has no second term.
#[derive(Clone, Debug)]
pub struct Factors {
    /// One for each of the block's [`numbers`](BlockType::numbers). The rest mean nothing.
    pub codes: [u8; 256],
    /// One for each group.
    pub scales: [u8; 16],
    /// One for each group.
    pub offsets: [u8; 16],
    /// In a block without groups it is an `f16`, or for MXFP4 a power of two.
    pub unit: f32,
    /// In a block without groups it is an `f16`.
    pub offset_unit: f32,
}

/// Which [`Factors`] a type of block has, and how wide they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Coding {
    /// A code fits in this many bits.
    pub code_bits: usize,
    /// What a code stands for.
    pub levels: Levels,
    /// `None` if the whole block has one scale.
    pub groups: Option<Groups>,
    /// Whether something is added to the numbers.
    pub has_offsets: bool,
}

/// The integers that codes stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Levels {
    /// The code, less this.
    Less(u8),
    /// The entry that the code indexes. There are at most 16.
    Table(&'static [i8]),
}

/// The runs of a block's numbers that have a scale of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Groups {
    /// The numbers in a group.
    pub len: usize,
    /// A group's scale fits in this many bits, and so does its offset.
    pub bits: usize,
    /// The scale that stands for 0.
    pub zero: u8,
}

impl BlockType {
    /// What its blocks are made of.
    pub fn coding(self) -> Coding {
        use Levels::{Less, Table};
        let groups = |len, bits, zero| Some(Groups { len, bits, zero });
        let (code_bits, levels, groups) = match self {
            Self::Q8_0 => (8, Less(128), None),
            Self::Q4_0 => (4, Less(8), None),
            Self::Q4_1 => (4, Less(0), None),
            Self::Q5_0 => (5, Less(16), None),
            Self::Q5_1 => (5, Less(0), None),
            Self::Q2K => (2, Less(0), groups(16, 4, 0)),
            Self::Q3K => (3, Less(4), groups(16, 6, 32)),
            Self::Q4K => (4, Less(0), groups(32, 6, 0)),
            Self::Q5K => (5, Less(0), groups(32, 6, 0)),
            Self::Q6K => (6, Less(32), groups(16, 8, 128)),
            Self::Iq4Nl => (4, Table(IQ4_LEVELS), None),
            Self::Iq4Xs => (4, Table(IQ4_LEVELS), groups(32, 6, 32)),
            Self::Mxfp4 => (4, Table(FP4_LEVELS), None),
            Self::Iq3S => (4, Table(IQ3_S_LEVELS), groups(32, 5, 0)),
            Self::Iq3Xxs => (4, Table(IQ3_XXS_LEVELS), groups(32, 5, 0)),
            Self::Iq2S | Self::Iq2Xs => (3, Table(IQ2_LEVELS), groups(16, 5, 0)),
            Self::Iq2Xxs => (3, Table(IQ2_LEVELS), groups(32, 5, 0)),
            Self::Iq1S => (3, Table(IQ1_LEVELS), groups(32, 4, 0)),
            Self::Iq1M => (3, Table(IQ1_LEVELS), groups(16, 4, 0)),
        };
        let has_offsets = matches!(self, Self::Q4_1 | Self::Q5_1 | Self::Q2K | Self::Q4K | Self::Q5K);
        Coding { code_bits, levels, groups, has_offsets }
    }
}

impl Default for Factors {
    fn default() -> Self {
        Self { codes: [0; 256], scales: [0; 16], offsets: [0; 16], unit: 0.0, offset_unit: 0.0 }
    }
}

impl Factors {
    /// Appends the first `numbers` numbers to `values`.
    pub(super) fn multiply(&self, coding: Coding, numbers: usize, values: &mut Vec<f32>) {
        let group_len = coding.groups.map_or(numbers, |groups| groups.len);
        for (group, codes) in self.codes[..numbers].chunks_exact(group_len).enumerate() {
            let (mut scale, mut offset) = (self.unit, self.offset_unit);
            if let Some(Groups { zero, .. }) = coding.groups {
                scale *= f32::from(self.scales[group]) - f32::from(zero);
                offset *= f32::from(self.offsets[group]);
            }
            let number = |level: f32| if coding.has_offsets { scale * level + offset } else { scale * level };
            match coding.levels {
                Levels::Less(zero) => {
                    values.extend(codes.iter().map(|&code| number(f32::from(code) - f32::from(zero))))
                }
                Levels::Table(table) => {
                    values.extend(codes.iter().map(|&code| number(table[usize::from(code)].into())))
                }
            }
        }
    }
}
