use burn::tensor::{Bool, DType, Device, Int, Tensor};
use decode_core::TokenId;

#[cfg(feature = "fused")]
use super::fused::Record;
use crate::{Block, SelectorOptions};

/// One step's picks, on the device. Each tensor is `[batch_size, slots]`, padded as a [`Block`] is.
#[derive(Clone, Debug)]
pub struct DeviceBlock(pub(super) Picks);

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for a step")]
pub(super) enum Picks {
    Plain(Slots),
    #[cfg(feature = "fused")]
    Fused(Record),
}

#[derive(Clone, Debug)]
pub(super) struct Slots {
    pub(super) tokens: Tensor<2, Int>,
    pub(super) valid: Tensor<2, Bool>,
    pub(super) confidences: Tensor<2>,
}

impl Slots {
    /// For a shape that has no elements.
    pub(super) fn empty(shape: [usize; 2], device: &Device) -> Self {
        Self {
            tokens: Tensor::empty(shape, (device, DType::I32)),
            valid: Tensor::empty(shape, device),
            confidences: Tensor::empty(shape, (device, DType::F32)),
        }
    }
}

impl DeviceBlock {
    /// Each slot's token, as `i32`: the end token where the slot is not valid.
    pub fn tokens(&self) -> Tensor<2, Int> {
        match &self.0 {
            Picks::Plain(slots) => slots.tokens.clone(),
            #[cfg(feature = "fused")]
            Picks::Fused(record) => record.tokens(),
        }
    }

    /// Whether each slot holds a pick.
    pub fn valid(&self) -> Tensor<2, Bool> {
        match &self.0 {
            Picks::Plain(slots) => slots.valid.clone(),
            #[cfg(feature = "fused")]
            Picks::Fused(record) => record.valid(),
        }
    }

    /// Each pick's probability, as `f32`: 0 where the slot is not valid.
    pub fn confidences(&self) -> Tensor<2> {
        match &self.0 {
            Picks::Plain(slots) => slots.confidences.clone(),
            #[cfg(feature = "fused")]
            Picks::Fused(record) => record.confidences(),
        }
    }
}

/// One row of a step, as it is read back.
pub(super) struct RowPicks<'a> {
    pub(super) tokens: &'a [i32],
    pub(super) valid: &'a [i32],
    /// The slots that the row filled in this step, its length after it, and its flag.
    pub(super) columns: &'a [i32],
}

impl RowPicks<'_> {
    pub(super) fn write(
        &self,
        confidences: impl Iterator<Item = f32>,
        block: &mut Block,
        row: usize,
        options: &SelectorOptions,
    ) {
        for (slot, confidence) in confidences.enumerate().filter(|&(slot, _)| self.valid[slot] != 0) {
            block.set_valid(row, slot, self.tokens[slot] as TokenId, confidence);
        }
        block.widen(self.columns[0] as usize);
        block.close_row(row, self.columns[2] != 0, (self.columns[1] as usize) < options.max_tokens);
    }
}

/// Splits off the first `count` values.
pub(super) fn take<'a, T>(values: &mut &'a [T], count: usize) -> &'a [T] {
    let taken;
    (taken, *values) = values.split_at(count);
    taken
}
