use burn::tensor::{Bool, DType, Device, IndexingUpdateOp, Int, IntDType, Tensor, TensorData};

use super::block::{Unread, read_blocks};
use super::heads::check_device;
use super::masked::{Best, Masked, token_ids};
use super::{DeviceBlock, Readback, TensorHeads};
use crate::options::MAX_COUNT;
use crate::{Block, Prior, Result, SelectorOptions};

/// A [`Selector`](crate::Selector) whose state lives on a device: the taken tokens, the finished flags and each row's
/// length. A step reads nothing back, and so never waits for the device.
#[derive(Clone, Debug)]
pub struct DeviceSelector {
    options: SelectorOptions,
    batch_size: usize,
    device: Device,
    ids: Tensor<2, Int>,
    rows: RowStates,
    first_token: bool,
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

impl DeviceSelector {
    /// A selector on `device` for `batch_size` rows that have no tokens yet.
    pub fn new(options: SelectorOptions, batch_size: usize, device: &Device) -> Result<Self> {
        options.check(batch_size)?;
        Ok(Self {
            options,
            batch_size,
            device: device.clone(),
            ids: token_ids(batch_size.max(1), options.vocab_size, device),
            rows: RowStates::upload(&options, batch_size, &Prior::default(), device),
            first_token: true,
            unread: Vec::new(),
        })
    }

    /// Begins again from `prior`. Earlier steps that are not yet drained stay, to be read with the later ones.
    pub fn start(&mut self, prior: &Prior) -> Result<()> {
        prior.check(&self.options, self.batch_size)?;
        self.rows = RowStates::upload(&self.options, self.batch_size, prior, &self.device);
        self.first_token = prior.is_first_token();
        Ok(())
    }

    /// Picks the next block, and keeps it until [`drain`](Self::drain). Finished rows get only padding, so it is safe
    /// to run past the end of the batch.
    pub fn step(&mut self, heads: TensorHeads) -> Result<DeviceBlock> {
        let shape @ [batch_size, slots, _] = heads.logits.dims();
        self.options.check_step(self.batch_size, shape, heads.task_loss.is_some())?;
        check_device("logits", &heads.logits.device(), &self.device)?;
        let (block, filled) = if shape.contains(&0) {
            let block = DeviceBlock {
                tokens: Tensor::empty([batch_size, slots], (&self.device, DType::I32)),
                valid: Tensor::empty([batch_size, slots], &self.device),
                confidences: Tensor::empty([batch_size, slots], (&self.device, DType::F32)),
            };
            (block, Tensor::from_data(TensorData::zeros::<i32, _>([batch_size, 1]), (&self.device, DType::I32)))
        } else {
            self.fill(&heads)
        };
        self.first_token = false;
        let (lengths, finished) = (self.rows.lengths.clone(), self.rows.finished.clone());
        self.unread.push(Unread { block: block.clone(), filled, lengths, finished });
        Ok(block)
    }

    /// Takes the steps made since the last drain, to be read as one block each. The selector can go on stepping while
    /// they are read.
    pub fn drain(&mut self) -> Readback<Vec<Block>> {
        read_blocks(std::mem::take(&mut self.unread), self.batch_size, self.options)
    }

    /// Whether each row is marked finished, as `[batch_size, 1]`.
    pub fn finished(&self) -> Tensor<2, Bool> {
        self.rows.finished.clone()
    }

    /// Each row's prior tokens plus the slots that it has filled since, as `i32` in `[batch_size, 1]`.
    pub fn lengths(&self) -> Tensor<2, Int> {
        self.rows.lengths.clone()
    }

    /// Returns the block, and how many slots each row filled.
    fn fill(&mut self, heads: &TensorHeads) -> (DeviceBlock, Tensor<2, Int>) {
        let [batch_size, slots, vocab_size] = heads.logits.dims();
        let SelectorOptions { end_token, max_tokens, no_repeat, no_end_token, .. } = self.options;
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
            let valid = self.done(heads, slot).map_or_else(|| going.clone(), |done| going.clone() & !done);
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
        (DeviceBlock { tokens, valid: valid.equal_elem(1), confidences }, filled)
    }

    /// The rows whose task is already done at `slot`, if the threshold applies there.
    fn done(&self, heads: &TensorHeads, slot: usize) -> Option<Tensor<2, Bool>> {
        let threshold = self.options.loss_threshold.filter(|_| slot > 0 || !self.first_token)?;
        Some(heads.task_loss.clone()?.narrow(1, slot, 1).cast(DType::F32).lower_equal_elem(threshold))
    }
}
