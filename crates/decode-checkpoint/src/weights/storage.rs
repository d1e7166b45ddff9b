use half::{bf16, f16};

use super::BlockType;

/// How a tensor's numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dtype {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    Bf16,
}

impl Dtype {
    /// Bytes per number.
    pub fn size(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }

    fn widen(self, bytes: &[u8], values: &mut Vec<f32>) {
        match self {
            Self::F32 => values.extend(bytes.as_chunks().0.iter().map(|&b| f32::from_le_bytes(b))),
            Self::F16 => values.extend(bytes.as_chunks().0.iter().map(|&b| f16::from_le_bytes(b).to_f32())),
            Self::Bf16 => values.extend(bytes.as_chunks().0.iter().map(|&b| bf16::from_le_bytes(b).to_f32())),
        }
    }
}

/// How a file holds a tensor's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    Plain(Dtype),
    Blocks(BlockType),
}

impl Storage {
    /// How many numbers are stored together, and in how many bytes.
    pub(super) fn block(self) -> (usize, usize) {
        match self {
            Self::Plain(dtype) => (1, dtype.size()),
            Self::Blocks(block_type) => (block_type.numbers(), block_type.bytes()),
        }
    }

    /// The size of a whole number of blocks.
    pub(super) fn bytes(self, count: usize) -> usize {
        let (numbers, bytes) = self.block();
        count / numbers * bytes
    }

    pub(super) fn widen(self, bytes: &[u8], values: &mut Vec<f32>) {
        match self {
            Self::Plain(dtype) => dtype.widen(bytes, values),
            Self::Blocks(block_type) => block_type.dequantize(bytes, values),
        }
    }
}
