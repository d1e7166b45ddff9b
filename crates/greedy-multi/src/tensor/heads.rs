use burn::tensor::{Device, Tensor};
use decode_core::TokenId;

use super::Readback;
use super::masked::{Best, Masked, token_ids};
use crate::heads::check_shape;
use crate::{Candidates, Error, Result};

/// What a model's heads gave in one step, as tensors of any float type. Selection treats them as `f32`.
#[derive(Clone, Debug)]
pub struct TensorHeads {
    pub(super) logits: Tensor<3>,
    pub(super) task_loss: Option<Tensor<2>>,
}

impl TensorHeads {
    /// Takes logits of the shape `[batch_size, slots, vocab_size]`.
    pub fn new(logits: Tensor<3>) -> Result<Self> {
        check_shape(logits.dims())?;
        Ok(Self { logits: logits.detach(), task_loss: None })
    }

    /// Adds each head's predicted task loss, as `[batch_size, slots]`. A loss threshold needs it.
    pub fn task_loss(self, task_loss: Tensor<2>) -> Result<Self> {
        let [batch_size, slots, _] = self.logits.dims();
        if task_loss.dims() != [batch_size, slots] {
            return Err(Error::LossShape { shape: task_loss.dims(), expected: [batch_size, slots] });
        }
        check_device("task losses", &task_loss.device(), &self.logits.device())?;
        Ok(Self { task_loss: Some(task_loss.detach()), ..self })
    }

    /// [`Heads::top_k`](crate::Heads::top_k) on the device. It passes over the logits `k` times, so it suits the small
    /// `k` of a draft.
    pub fn top_k(&self, k: usize) -> Readback<Candidates> {
        let [batch_size, slots, vocab_size] = self.logits.dims();
        let (heads, k) = (batch_size * slots, k.min(vocab_size));
        let tensors = (heads > 0 && k > 0).then(|| {
            let ids = token_ids(heads, vocab_size, &self.logits.device());
            let mut masked = Masked::new(self.logits.clone().reshape([heads, vocab_size]));
            let (count, Best { token, logit: max }) = (masked.count(), masked.best(&ids));
            let total = masked.total(max.clone());
            let (mut tokens, mut logits) = (vec![token], vec![max.clone()]);
            for rank in 1..k {
                masked = masked.block(ids.clone().equal(tokens[rank - 1].clone().expand([heads, vocab_size])));
                let Best { token, logit } = masked.best(&ids);
                tokens.push(token);
                logits.push(logit);
            }
            tokens.push(count);
            (Tensor::cat(tokens, 1), (Tensor::cat(logits, 1) - max).exp() / total)
        });
        let (ints, floats) = tensors.unzip();
        Readback::new(Vec::from_iter(ints), floats, move |ints, probabilities| {
            let mut candidates = Candidates::default();
            candidates.reset(batch_size, slots);
            for head in 0..heads {
                // A head's integers are its `k` tokens, then how many finite logits it has.
                let count = if k == 0 { 0 } else { k.min(ints[head * (k + 1) + k] as usize) };
                let entry = |rank| (ints[head * (k + 1) + rank] as TokenId, probabilities[head * k + rank]);
                candidates.push_head((0..count).map(entry));
            }
            candidates
        })
    }
}

pub(super) fn check_device(what: &'static str, actual: &Device, expected: &Device) -> Result<()> {
    if actual == expected {
        return Ok(());
    }
    Err(Error::WrongDevice { what, actual: format!("{actual:?}"), expected: format!("{expected:?}") })
}
