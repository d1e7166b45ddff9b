//! A small model, and what plain decoding should make of it.

use decode_core::row::{self, LogSoftmax};
use decode_core::testing::HashLogits;
use decode_core::{FnModel, Greedy, Limits, Model, Output, Plain, Prompt, Result, Scheduler, Stopper, TokenId};

pub(crate) const VOCAB: usize = 7;

pub(crate) type Hashed = FnModel<fn(&[TokenId]) -> Result<Vec<f32>>>;

pub(crate) fn logits(tokens: &[TokenId]) -> Vec<f32> {
    HashLogits::new(3, VOCAB).row(tokens)
}

pub(crate) fn model(limits: Limits) -> Hashed {
    FnModel::with_limits(limits, |tokens| Ok(logits(tokens)))
}

pub(crate) fn plain(count: usize) -> Plain {
    Plain::new(Greedy, Stopper::new(count))
}

pub(crate) fn greedy_tokens(prompt: &[TokenId], count: usize) -> Vec<TokenId> {
    let mut tokens = prompt.to_vec();
    for _ in 0..count {
        tokens.push(row::argmax(&logits(&tokens)).unwrap());
    }
    tokens.split_off(prompt.len())
}

pub(crate) fn prompt_logprobs(prompt: &[TokenId]) -> Vec<f32> {
    let logprob = |len: usize| {
        let row = logits(&prompt[..len]);
        LogSoftmax::new(&row).of(row[prompt[len] as usize])
    };
    (1..prompt.len()).map(logprob).collect()
}

/// Runs one request of `count` tokens to its end, beside any others that are running.
pub(crate) fn answer(scheduler: &mut Scheduler<impl Model, Plain>, prompt: Prompt, count: usize) -> Output {
    let id = scheduler.submit(prompt, plain(count)).unwrap();
    loop {
        if let Some(outcome) =
            scheduler.step().into_iter().find(|update| update.id == id).and_then(|update| update.outcome)
        {
            return outcome.unwrap();
        }
    }
}
