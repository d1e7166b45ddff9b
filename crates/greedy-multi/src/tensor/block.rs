use burn::tensor::{Bool, Int, IntDType, Tensor};
use decode_core::TokenId;

use super::Readback;
use crate::{Block, SelectorOptions};

/// One step's picks, on the device. Each tensor is `[batch_size, slots]`, padded as a [`Block`] is.
#[derive(Clone, Debug)]
pub struct DeviceBlock {
    pub(super) tokens: Tensor<2, Int>,
    pub(super) valid: Tensor<2, Bool>,
    pub(super) confidences: Tensor<2>,
}

impl DeviceBlock {
    /// Each slot's token, as `i32`: the end token where the slot is not valid.
    pub fn tokens(&self) -> Tensor<2, Int> {
        self.tokens.clone()
    }

    /// Whether each slot holds a pick.
    pub fn valid(&self) -> Tensor<2, Bool> {
        self.valid.clone()
    }

    /// Each pick's probability, as `f32`: 0 where the slot is not valid.
    pub fn confidences(&self) -> Tensor<2> {
        self.confidences.clone()
    }
}

/// A step that has not been read back.
#[derive(Clone, Debug)]
pub(super) struct Unread {
    pub(super) block: DeviceBlock,
    /// Columns: the slots that each row filled in this step, its length after it, and its flag.
    pub(super) filled: Tensor<2, Int>,
    pub(super) lengths: Tensor<2, Int>,
    pub(super) finished: Tensor<2, Bool>,
}

/// Lays the steps side by side: a row of integers has each step's tokens, valid flags and three columns, and a row of
/// floats has each step's confidences.
pub(super) fn read_blocks(steps: Vec<Unread>, batch_size: usize, options: SelectorOptions) -> Readback<Vec<Block>> {
    let slots: Vec<_> = steps.iter().map(|step| step.block.tokens.dims()[1]).collect();
    let tensors = (batch_size > 0 && !steps.is_empty()).then(|| {
        let (mut ints, mut floats) = (Vec::new(), Vec::new());
        for Unread { block, filled, lengths, finished } in steps {
            if block.tokens.dims()[1] > 0 {
                ints.extend([block.tokens, block.valid.cast(IntDType::I32)]);
                floats.push(block.confidences);
            }
            ints.extend([filled, lengths, finished.cast(IntDType::I32)]);
        }
        let ints = Tensor::cat(ints, 1);
        // Not every backend can read a tensor with no elements.
        let floats = if floats.is_empty() { Tensor::zeros([1, 1], &ints.device()) } else { Tensor::cat(floats, 1) };
        (ints, floats)
    });
    Readback::new(tensors, move |mut ints, mut floats| {
        let mut blocks = vec![Block::default(); slots.len()];
        blocks.iter_mut().zip(&slots).for_each(|(block, &slots)| block.reset(batch_size, slots, options.end_token));
        for row in 0..batch_size {
            for (block, &slots) in blocks.iter_mut().zip(&slots) {
                let (tokens, valid, columns) = (take(&mut ints, slots), take(&mut ints, slots), take(&mut ints, 3));
                let confidences = take(&mut floats, slots);
                for slot in (0..slots).filter(|&slot| valid[slot] != 0) {
                    block.set_valid(row, slot, tokens[slot] as TokenId, confidences[slot]);
                }
                block.widen(columns[0] as usize);
                block.close_row(row, columns[2] != 0, (columns[1] as usize) < options.max_tokens);
            }
        }
        blocks
    })
}

fn take<'a, T>(values: &mut &'a [T], count: usize) -> &'a [T] {
    let taken;
    (taken, *values) = values.split_at(count);
    taken
}
