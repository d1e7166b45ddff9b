//! The ways in which four rows of a matrix are laid out.
//!
//! Floats stay as they are in their file, one row after another. Quantised blocks keep their exact codes and scales,
//! sorted into *planes*: all low bits of a row's codes, then all high bits, then its scales, and so on. So every type
//! is unpacked by the same few shifts, and neighbouring units read neighbouring lines. A line has one word of each of
//! the four rows.

use decode_checkpoint::{self as checkpoint, BlockType, Dtype, Levels};

use super::LINE_BYTES;
use crate::fused::kernels::numbers::Format;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Encoding {
    Floats(Format),
    Blocks(BlockType),
}

/// A set of encodings, for which a kernel is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Encodings(u64);

/// What a plane holds. The planes lie in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Field {
    LowBits,
    HighBits,
    Scales,
    Offsets,
    Units,
    OffsetUnits,
}

/// One field of each `span` inputs of a row, packed into words from the lowest bit on.
///
/// Codes have a span of 1, and go in fours: one into each byte of a word. One shift and one mask then give all four.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Plane {
    pub(super) field: Field,
    /// A power of two. Units of 32 bits are `f32`, those of 16 are `f16`, and those of 8 are the exponent of an `f32`.
    pub(super) bits: usize,
    pub(super) span: usize,
}

impl Encoding {
    pub(crate) fn of(matrix: &checkpoint::Matrix) -> Result<Self> {
        match (matrix.block_type(), matrix.dtype()) {
            (Some(block_type), _) => Ok(Self::Blocks(block_type)),
            (None, Dtype::F32) => Ok(Self::Floats(Format::F32)),
            (None, Dtype::F16) => Ok(Self::Floats(Format::F16)),
            (None, Dtype::Bf16) => Ok(Self::Floats(Format::Bf16)),
            (None, dtype) => Err(Error::Unsupported { what: format!("weights in {dtype:?}") }),
        }
    }

    fn all() -> impl Iterator<Item = Self> {
        let floats = [Format::F32, Format::F16, Format::Bf16].map(Self::Floats);
        floats.into_iter().chain(BlockType::ALL.iter().copied().map(Self::Blocks))
    }

    pub(super) fn id(self) -> usize {
        Self::all().take_while(|&other| other != self).count()
    }

    /// The lines that four rows take.
    pub(crate) fn lines(self, inputs: usize) -> usize {
        match self {
            Self::Floats(format) => 4 * inputs * format.size() / LINE_BYTES,
            Self::Blocks(_) => self.planes().iter().map(|plane| plane.lines(inputs)).sum(),
        }
    }

    pub(super) fn format(self) -> Option<Format> {
        match self {
            Self::Floats(format) => Some(format),
            Self::Blocks(_) => None,
        }
    }

    /// Floats have none.
    pub(super) fn planes(self) -> Vec<Plane> {
        let Self::Blocks(block_type) = self else { return Vec::new() };
        let (coding, block) = (block_type.coding(), block_type.numbers());
        let low_bits = 1 << coding.code_bits.ilog2();
        let (group_bits, group) = coding.groups.map_or((0, 0), |groups| (groups.bits.next_power_of_two(), groups.len));
        let unit_bits = match block_type {
            BlockType::Mxfp4 => 8,
            // Over so many numbers the bits are few, and a kernel need not widen them.
            _ if coding.groups.is_some() => 32,
            _ => 16,
        };
        let if_offset = |bits| if coding.has_offsets { bits } else { 0 };
        let planes = [
            (Field::LowBits, low_bits, 1),
            (Field::HighBits, coding.code_bits - low_bits, 1),
            (Field::Scales, group_bits, group),
            (Field::Offsets, if_offset(group_bits), group),
            (Field::Units, unit_bits, block),
            (Field::OffsetUnits, if_offset(unit_bits), block),
        ];
        planes.into_iter().map(|(field, bits, span)| Plane { field, bits, span }).filter(|it| it.bits > 0).collect()
    }

    pub(super) fn plane(self, field: Field) -> Option<Plane> {
        self.planes().into_iter().find(|plane| plane.field == field)
    }

    /// What codes index, or nothing if they stand for themselves.
    pub(super) fn table(self) -> &'static [i8] {
        match self.coding().map(|coding| coding.levels) {
            Some(Levels::Table(table)) => table,
            _ => &[],
        }
    }

    /// The code that stands for 0, if codes stand for themselves.
    pub(super) fn code_zero(self) -> f32 {
        match self.coding().map(|coding| coding.levels) {
            Some(Levels::Less(zero)) => zero.into(),
            _ => 0.0,
        }
    }

    /// The group's scale that stands for 0.
    pub(super) fn scale_zero(self) -> f32 {
        self.coding().and_then(|coding| coding.groups).map_or(0.0, |groups| groups.zero.into())
    }

    fn coding(self) -> Option<checkpoint::Coding> {
        match self {
            Self::Floats(_) => None,
            Self::Blocks(block_type) => Some(block_type.coding()),
        }
    }
}

impl Encodings {
    pub(super) fn list(self) -> Vec<Encoding> {
        Encoding::all().filter(|encoding| (self.0 >> encoding.id()) & 1 == 1).collect()
    }
}

impl FromIterator<Encoding> for Encodings {
    fn from_iter<I: IntoIterator<Item = Encoding>>(encodings: I) -> Self {
        Self(encodings.into_iter().fold(0, |set, encoding| set | (1 << encoding.id())))
    }
}

impl Plane {
    pub(super) fn inputs_per_word(self) -> usize {
        self.span * 32 / self.bits
    }

    pub(super) fn lines(self, inputs: usize) -> usize {
        inputs.div_ceil(self.inputs_per_word())
    }

    /// The lowest field of a word, or its lowest four codes.
    pub(super) fn mask(self) -> u32 {
        let field = u32::MAX >> (32 - self.bits);
        if self.span == 1 { field * 0x0101_0101 } else { field }
    }
}
