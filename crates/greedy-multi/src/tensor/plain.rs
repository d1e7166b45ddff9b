//! A step as Burn's own operations, for any device.

use burn::tensor::{Bool, DType, Device, IndexingUpdateOp, Int, IntDType, Tensor, TensorData};

use super::block::{Picks, RowPicks, Slots, take};
use super::masked::{Best, Masked, token_ids};
use super::{Readback, TensorHeads};
use crate::options::MAX_COUNT;
use crate::{Block, Prior, SelectorOptions};

/// The state of a batch, and the steps that are not yet read.
#[derive(Clone, Debug)]
pub(super) struct PlainRows {
    ids: Tensor<2, Int>,
    rows: RowStates,
    unread: Vec<Unread>,
}

#[derive(Clone, Debug)]
struct RowStates {
    /// `[batch_size, vocab_size]`; the other two are columns.
    banned: Tensor<2, Bool>,
    lengths: Tensor<2, Int>,
    finished: Tensor<2, Bool>,
}

impl RowStates {
    fn upload(options: &SelectorOptions, batch_size: usize, prior: &Prior, device: &Device) -> Self {
        let mut banned = vec![false; batch_size * options.vocab_size];
        for (row, flags) in banned.chunks_mut(options.vocab_size).enumerate() {
            options.banned(prior.tokens_of(row)).for_each(|token| flags[token as usize] = true);
        }
        let lengths = (0..batch_size).map(|row| prior.tokens_of(row).len().min(MAX_COUNT) as i32).collect();
        let finished = (0..batch_size).map(|row| prior.is_finished(row)).collect();
        Self {
            banned: Tensor::from_data(TensorData::new(banned, [batch_size, options.vocab_size]), device),
            lengths: Tensor::from_data(TensorData::new(lengths, [batch_size, 1]), (device, DType::I32)),
            finished: Tensor::from_data(TensorData::new(finished, [batch_size, 1]), device),
        }
    }
}

impl PlainRows {
    pub(super) fn new(options: &SelectorOptions, batch_size: usize, device: &Device) -> Self {
        Self {
            ids: token_ids(batch_size.max(1), options.vocab_size, device),
            rows: RowStates::upload(options, batch_size, &Prior::default(), device),
            unread: Vec::new(),
        }
    }

    pub(super) fn start(&mut self, options: &SelectorOptions, prior: &Prior) {
        self.rows = RowStates::upload(options, self.batch_size(), prior, &self.ids.device());
    }

    pub(super) fn step(&mut self, options: &SelectorOptions, heads: &TensorHeads, first_token: bool) -> Picks {
        let (shape @ [batch_size, slots, _], device) = (heads.logits.dims(), self.ids.device());
        let (block, filled) = if shape.contains(&0) {
            let filled = Tensor::from_data(TensorData::zeros::<i32, _>([batch_size, 1]), (&device, DType::I32));
            (Slots::empty([batch_size, slots], &device), filled)
        } else {
            self.fill(options, heads, first_token)
        };
        self.unread.push(Unread { block: block.clone(), filled, lengths: self.lengths(), finished: self.finished() });
        Picks::Plain(block)
    }

    pub(super) fn drain(&mut self, options: SelectorOptions) -> Readback<Vec<Block>> {
        read_blocks(std::mem::take(&mut self.unread), self.batch_size(), options)
    }

    pub(super) fn finished(&self) -> Tensor<2, Bool> {
        self.rows.finished.clone()
    }

    pub(super) fn lengths(&self) -> Tensor<2, Int> {
        self.rows.lengths.clone()
    }

    fn batch_size(&self) -> usize {
        self.rows.lengths.dims()[0]
    }

    /// Returns the block, and how many slots each row filled.
    fn fill(&mut self, options: &SelectorOptions, heads: &TensorHeads, first_token: bool) -> (Slots, Tensor<2, Int>) {
        let [batch_size, slots, vocab_size] = heads.logits.dims();
        let SelectorOptions { end_token, max_tokens, no_repeat, no_end_token, .. } = *options;
        let (end_token, lengths_before) = (end_token as i32, self.rows.lengths.clone());
        let (mut tokens, mut valids, mut confidences) = (Vec::new(), Vec::new(), Vec::new());
        let mut going = !self.rows.finished.clone();
        for slot in 0..slots {
            let logits = heads.logits.clone().narrow(1, slot, 1).reshape([batch_size, vocab_size]);
            let masked = Masked::new(logits).block(self.rows.banned.clone());
            let Best { token, logit } = masked.best(&self.ids);
            let total = masked.total(logit);
            let has_room = self.rows.lengths.clone().lower_elem(max_tokens.min(MAX_COUNT) as i32);
            going = going & has_room & total.clone().greater_elem(0.0);
            if no_repeat {
                // Adding to a Boolean tensor is "or", so a row that has stopped takes nothing.
                self.rows
                    .banned
                    .inplace(|banned| banned.scatter(1, token.clone(), going.clone(), IndexingUpdateOp::Add));
            }
            self.rows.lengths.inplace(|lengths| lengths + going.clone().cast(IntDType::I32));
            let valid =
                done(options, heads, slot, first_token).map_or_else(|| going.clone(), |done| going.clone() & !done);
            if !no_end_token {
                let ends = valid.clone() & token.clone().equal_elem(end_token);
                going = going & !ends.clone();
                self.rows.finished.inplace(|finished| finished | ends);
            }
            tokens.push(token.mask_fill(!valid.clone(), end_token));
            confidences.push((total.ones_like() / total).mask_fill(!valid.clone(), 0.0));
            valids.push(valid.cast(IntDType::I32));
        }
        let (valid, filled) = (Tensor::cat(valids, 1), self.rows.lengths.clone() - lengths_before);
        // The block is as wide as its longest row, and a row with fewer valid slots than that is finished.
        let width = filled.clone().max_dim(0).expand([batch_size, 1]);
        self.rows.finished.inplace(|finished| finished | valid.clone().sum_dim(1).lower(width));
        let (tokens, confidences) = (Tensor::cat(tokens, 1), Tensor::cat(confidences, 1));
        (Slots { tokens, valid: valid.equal_elem(1), confidences }, filled)
    }
}

/// The rows whose task is already done at `slot`, if the threshold applies there.
fn done(options: &SelectorOptions, heads: &TensorHeads, slot: usize, first_token: bool) -> Option<Tensor<2, Bool>> {
    let threshold = options.loss_threshold.filter(|_| slot > 0 || !first_token)?;
    Some(heads.task_loss.clone()?.narrow(1, slot, 1).cast(DType::F32).lower_equal_elem(threshold))
}

/// A step that has not been read back.
#[derive(Clone, Debug)]
struct Unread {
    block: Slots,
    /// Columns: the slots that each row filled in this step, its length after it, and its flag.
    filled: Tensor<2, Int>,
    lengths: Tensor<2, Int>,
    finished: Tensor<2, Bool>,
}

/// Lays the steps side by side: a row of integers has each step's tokens, valid flags and three columns, and a row of
/// floats has each step's confidences.
fn read_blocks(steps: Vec<Unread>, batch_size: usize, options: SelectorOptions) -> Readback<Vec<Block>> {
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
    let (ints, floats) = tensors.unzip();
    Readback::new(Vec::from_iter(ints), floats, move |mut ints, mut floats| {
        let mut blocks = vec![Block::default(); slots.len()];
        blocks.iter_mut().zip(&slots).for_each(|(block, &slots)| block.reset(batch_size, slots, options.end_token));
        for row in 0..batch_size {
            for (block, &slots) in blocks.iter_mut().zip(&slots) {
                let (tokens, valid, columns) = (take(&mut ints, slots), take(&mut ints, slots), take(&mut ints, 3));
                let confidences = take(&mut floats, slots);
                RowPicks { tokens, valid, columns }.write(confidences.iter().copied(), block, row, &options);
            }
        }
        blocks
    })
}
