//! All that a step leaves on the device, as one matrix of integers.
//!
//! A row has its slots' tokens, their valid flags and the bits of their confidences, and then three columns.

use burn::tensor::kind::Basic;
use burn::tensor::{Bool, DType, Device, Int, Tensor, TensorData};
use burn_cubecl::cubecl;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;
use decode_cube::{from_cube, to_cube};

use crate::options::MAX_COUNT;
use crate::tensor::Readback;
use crate::tensor::block::{RowPicks, take};
use crate::{Block, Prior, SelectorOptions};

/// The columns: the slots that the row filled in this step, its length after it, and its flag.
pub(super) const FILLED: usize = 0;
pub(super) const LENGTH: usize = 1;
pub(super) const FINISHED: usize = 2;

#[cube]
pub(super) fn record_width(slots: usize) -> usize {
    3 * slots + 3
}

/// The index of one of a row's three last columns.
#[cube]
pub(super) fn column(row: usize, slots: usize, which: usize) -> usize {
    row * record_width(slots) + 3 * slots + which
}

#[derive(Clone, Debug)]
pub(in crate::tensor) struct Record {
    pub(super) words: Tensor<2, Int>,
    pub(super) slots: usize,
}

impl Record {
    /// The record of no slots from which a first step starts.
    pub(super) fn upload(batch_size: usize, prior: &Prior, device: &Device) -> Self {
        let mut words = vec![0; batch_size * record_width(0)];
        for row in 0..batch_size {
            words[column(row, 0, LENGTH)] = prior.tokens_of(row).len().min(MAX_COUNT) as i32;
            words[column(row, 0, FINISHED)] = prior.is_finished(row).into();
        }
        Self { words: upload(words, [batch_size, record_width(0)], device), slots: 0 }
    }

    /// The record of a step of no slots after this one.
    pub(super) fn idle(&self) -> Self {
        let filled = self.column(FILLED).zeros_like();
        let words = Tensor::cat(vec![filled, self.column(LENGTH), self.column(FINISHED)], 1);
        Self { words: tensor(burn_cubecl::kernel::into_contiguous(buffer(&words))), slots: 0 }
    }

    /// A view of the first columns, which takes no kernel.
    pub(in crate::tensor) fn tokens(&self) -> Tensor<2, Int> {
        let mut view = buffer(&self.words);
        view.meta.shape_mut()[1] = self.slots;
        tensor(view)
    }

    pub(in crate::tensor) fn valid(&self) -> Tensor<2, Bool> {
        self.words.clone().narrow(1, self.slots, self.slots).equal_elem(1)
    }

    pub(in crate::tensor) fn confidences(&self) -> Tensor<2> {
        let floats: Tensor<2> = tensor(CubeTensor { dtype: DType::F32, ..buffer(&self.words) });
        floats.narrow(1, 2 * self.slots, self.slots)
    }

    pub(super) fn column(&self, which: usize) -> Tensor<2, Int> {
        self.words.clone().narrow(1, column(0, self.slots, which), 1)
    }
}

/// Reads records as they are, so that it takes no kernel.
pub(super) fn read_blocks(records: Vec<Record>, batch_size: usize, options: SelectorOptions) -> Readback<Vec<Block>> {
    let slots: Vec<_> = records.iter().map(|record| record.slots).collect();
    let tensors = records.into_iter().map(|record| record.words).collect();
    Readback::new(tensors, None, move |mut words, _| {
        let mut blocks = vec![Block::default(); slots.len()];
        for (block, slots) in blocks.iter_mut().zip(slots) {
            block.reset(batch_size, slots, options.end_token);
            for row in 0..batch_size {
                let mut next = |count| take(&mut words, count);
                let (tokens, valid, bits, columns) = (next(slots), next(slots), next(slots), next(3));
                let confidences = bits.iter().map(|&bits| f32::from_bits(bits as u32));
                RowPicks { tokens, valid, columns }.write(confidences, block, row, &options);
            }
        }
        blocks
    })
}

/// Uploads a matrix whose rows lie one after another, which Burn's own layout does not promise.
pub(super) fn upload(words: Vec<i32>, shape: [usize; 2], device: &Device) -> Tensor<2, Int> {
    let length = words.len();
    Tensor::<1, Int>::from_data(TensorData::new(words, [length]), (device, DType::I32)).reshape(shape)
}

/// The buffer of a tensor of the selector's own.
pub(super) fn buffer(tensor: &Tensor<2, Int>) -> CubeTensor {
    to_cube(tensor).expect("a fused selector is built only on a device whose tensors have buffers")
}

/// The reverse of [`buffer`].
pub(super) fn tensor<K: Basic>(buffer: CubeTensor) -> Tensor<2, K> {
    from_cube(buffer).expect("a fused selector is built only where Burn's tensors are buffers")
}
