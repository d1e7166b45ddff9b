//! Picking from rows of logits on a device.

use burn::tensor::{Bool, DType, Device, Int, IntDType, Tensor};

/// Rows of logits, and which of them are out of the running. The mask alone says so: no logit is too low to be picked.
pub(super) struct Masked {
    logits: Tensor<2>,
    blocked: Tensor<2, Bool>,
}

/// One column per field, with an entry for each row.
pub(super) struct Best {
    /// Always inside the vocabulary, even for a row with nothing to pick.
    pub(super) token: Tensor<2, Int>,
    pub(super) logit: Tensor<2>,
}

impl Masked {
    /// Blocks the logits that are not finite.
    pub(super) fn new(logits: Tensor<2>) -> Self {
        // In half precision a sum over the vocabulary overflows, and a probability has three digits.
        let logits = logits.cast(DType::F32);
        Self { blocked: !logits.clone().is_finite(), logits }
    }

    pub(super) fn block(self, tokens: Tensor<2, Bool>) -> Self {
        Self { blocked: self.blocked | tokens, ..self }
    }

    /// How many tokens of each row are not blocked.
    pub(super) fn count(&self) -> Tensor<2, Int> {
        (!self.blocked.clone()).cast(IntDType::I32).sum_dim(1)
    }

    /// Each row's best token that is not blocked. `ids` is [`token_ids`] of the same shape.
    pub(super) fn best(&self, ids: &Tensor<2, Int>) -> Best {
        let shape = self.logits.dims();
        let logits = self.logits.clone().mask_fill(self.blocked.clone(), f32::NEG_INFINITY);
        let logit = logits.clone().max_dim(1);
        // The least id among the maxima, so that a tie does not rest on the order in which a device reduces.
        let beaten = logits.lower(logit.clone().expand(shape));
        Best { token: ids.clone().mask_fill(beaten, shape[1] as i32 - 1).min_dim(1), logit }
    }

    /// Each row's sum of e^(logit - max) over the tokens that are not blocked: 0 if there is none, or else at least 1.
    pub(super) fn total(&self, max: Tensor<2>) -> Tensor<2> {
        sum_rows((self.logits.clone() - max).exp().mask_fill(self.blocked.clone(), 0.0))
    }
}

/// Every token's id, in each of `rows` rows.
pub(super) fn token_ids(rows: usize, vocab_size: usize, device: &Device) -> Tensor<2, Int> {
    Tensor::arange(0..vocab_size as i64, (device, DType::I32)).unsqueeze::<2>().expand([rows, vocab_size])
}

/// Sums in rounds of short groups. A backend that adds a long row from left to right drops its small terms.
fn sum_rows(mut values: Tensor<2>) -> Tensor<2> {
    const GROUP: usize = 64;
    loop {
        let [rows, width] = values.dims();
        if width <= GROUP {
            return values.sum_dim(1);
        }
        let groups = width.div_ceil(GROUP);
        if groups * GROUP > width {
            let padding = Tensor::zeros([rows, groups * GROUP - width], (&values.device(), DType::F32));
            values = Tensor::cat(vec![values, padding], 1);
        }
        values = values.reshape([rows * groups, GROUP]).sum_dim(1).reshape([rows, groups]);
    }
}
