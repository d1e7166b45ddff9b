use crate::error::check_size;
use crate::options::MAX_COUNT;
use crate::{Error, Result};

/// What a model's heads gave in one step: logits, and perhaps a predicted task loss per head.
#[derive(Clone, Copy, Debug)]
pub struct Heads<'a> {
    logits: &'a [f32],
    pub(crate) shape: [usize; 3],
    pub(crate) task_loss: Option<&'a [f32]>,
}

impl<'a> Heads<'a> {
    /// Views `logits` as `shape`, which is `[batch_size, slots, vocab_size]`, the last index changing fastest.
    pub fn new(logits: &'a [f32], shape: [usize; 3]) -> Result<Self> {
        check_shape(shape)?;
        if shape.iter().product::<usize>() != logits.len() {
            return Err(Error::LogitCount { values: logits.len(), shape });
        }
        Ok(Self { logits, shape, task_loss: None })
    }

    /// Adds each head's predicted task loss, as `[batch_size, slots]`. A loss threshold needs it.
    pub fn task_loss(self, task_loss: &'a [f32]) -> Result<Self> {
        let [batch_size, slots, _] = self.shape;
        if task_loss.len() != batch_size * slots {
            return Err(Error::LossCount { values: task_loss.len(), batch_size, slots });
        }
        Ok(Self { task_loss: Some(task_loss), ..self })
    }

    pub(crate) fn logits(&self, row: usize, slot: usize) -> &'a [f32] {
        let [_, slots, vocab_size] = self.shape;
        &self.logits[(row * slots + slot) * vocab_size..][..vocab_size]
    }

    pub(crate) fn loss(&self, row: usize, slot: usize) -> Option<f32> {
        self.task_loss.map(|losses| losses[row * self.shape[1] + slot])
    }
}

pub(crate) fn check_shape(shape: [usize; 3]) -> Result<()> {
    // An empty dimension must not hide an absurd one.
    let size = shape.iter().fold(1, |size: usize, &dim| size.saturating_mul(dim.max(1)));
    check_size("shape of the logits, multiplied out,", size, MAX_COUNT)
}
