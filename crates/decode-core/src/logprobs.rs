use crate::TokenId;

/// Which log-probabilities a strategy records in its [`Sequence`](crate::Sequence).
///
/// By default it records the model's own log-probability of each generated token, and no others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Logprobs {
    /// How many of the likeliest tokens to list beside each generated one.
    pub top: usize,
    /// Whether to describe the distribution that was drawn from, after every processor, stage and constraint, in place
    /// of the model's own.
    pub processed: bool,
}

impl Logprobs {
    /// Sets [`top`](#structfield.top).
    #[must_use]
    pub fn top(self, top: usize) -> Self {
        Self { top, ..self }
    }

    /// Sets [`processed`](#structfield.processed).
    #[must_use]
    pub fn processed(self, processed: bool) -> Self {
        Self { processed, ..self }
    }

    /// The [`top`](#structfield.top) likeliest tokens of a row of logits, with their log-probabilities, best first.
    /// Tokens that cannot be picked are left out.
    pub fn top_of(&self, row: &[f32]) -> Vec<(TokenId, f32)> {
        let mut best = Vec::new();
        if self.top > 0 {
            crate::row::Peaks::default().scan(row).top_k(self.top, &mut best);
            let softmax = crate::row::LogSoftmax::new(row);
            for (_, logit) in &mut best {
                *logit = softmax.of(*logit);
            }
        }
        best
    }

    /// The same for a distribution as a [`Sampler`](crate::Sampler) lists it, which it reorders.
    pub(crate) fn top_of_distribution(&self, distribution: &mut [(TokenId, f32)]) -> Vec<(TokenId, f32)> {
        let best_first = |a: &(TokenId, f32), b: &(TokenId, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        let count = self.top.min(distribution.len());
        if count < distribution.len() {
            distribution.select_nth_unstable_by(count, best_first);
        }
        let best = &mut distribution[..count];
        best.sort_unstable_by(best_first);
        best.iter().map(|&(token, probability)| (token, probability.ln())).collect()
    }
}
