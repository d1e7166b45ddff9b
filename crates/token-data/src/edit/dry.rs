use std::sync::Arc;

use super::{Table, latest};
use crate::TokenId;

/// Up to this base llama.cpp puts no limit on the exponent, as the logarithm that would give one is nearly 0.
const NEARLY_ONE: f32 = 1.000_001;

/// Settings for [`Stage::dry`](crate::Stage::dry), "don't repeat yourself".
///
/// A token that would extend a repeat of `L` tokens, where `L` is at least the allowed length, loses
/// `multiplier * base^(L - allowed_length)`.
///
/// ```
/// use token_data::{Dry, Stage};
///
/// let newline = 198;
/// let stage = Stage::dry(Dry::new(0.8).allowed_length(3).breakers([[newline]]));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Dry {
    pub(crate) multiplier: f32,
    pub(crate) base: f32,
    pub(crate) allowed_length: usize,
    pub(crate) last_n: usize,
    pub(crate) breakers: Arc<[Vec<TokenId>]>,
}

impl Dry {
    /// The penalty at the allowed length. 0 turns the stage off.
    pub fn new(multiplier: f32) -> Self {
        Self { multiplier, base: 1.75, allowed_length: 2, last_n: usize::MAX, breakers: Arc::default() }
    }

    /// How much the penalty grows with each further token. The default is 1.75; below 1 turns the stage off.
    #[must_use]
    pub fn base(self, base: f32) -> Self {
        Self { base, ..self }
    }

    /// The shortest repeat whose extension is penalised. The default is 2.
    #[must_use]
    pub fn allowed_length(self, length: usize) -> Self {
        Self { allowed_length: length, ..self }
    }

    /// Looks at the last `count` tokens. The default, `usize::MAX`, means all, prompt included.
    #[must_use]
    pub fn last_n(self, count: usize) -> Self {
        Self { last_n: count, ..self }
    }

    /// Runs of tokens that no repeat reaches back across. A breaker of one token is never penalised.
    #[must_use]
    pub fn breakers(self, breakers: impl IntoIterator<Item = impl Into<Vec<TokenId>>>) -> Self {
        Self { breakers: breakers.into_iter().map(Into::into).collect(), ..self }
    }

    pub(super) fn find(&self, tokens: &[TokenId], runs: &mut Vec<usize>, changes: &mut Table) {
        let window = latest(tokens, self.last_n);
        let cap = self.since_breaker(window);
        if cap < self.allowed_length {
            return;
        }
        for (token, run) in repeats(window, runs).filter(|&(_, run)| run >= self.allowed_length) {
            let longest = &mut changes.entry(token).tally;
            *longest = run.min(cap).max(*longest);
        }
        let max_exponent = if self.base > NEARLY_ONE { (f32::MAX.ln() / self.base.ln()).floor() } else { f32::MAX };
        for (_, change) in changes.iter_mut().filter(|(token, _)| !self.breakers.iter().any(|b| b == &[*token])) {
            let exponent = ((change.tally - self.allowed_length) as f32).min(max_exponent);
            change.of_logit.loss = (self.multiplier * self.base.powf(exponent)).clamp(f32::MIN, f32::MAX);
        }
    }

    /// How many tokens follow the breaker that starts latest.
    fn since_breaker(&self, window: &[TokenId]) -> usize {
        let after = |rest: &[TokenId]| {
            let starting = self.breakers.iter().filter(|breaker| breaker[0] == rest[0] && rest.starts_with(breaker));
            starting.map(|breaker| rest.len() - breaker.len()).min()
        };
        (0..window.len()).rev().find_map(|start| after(&window[start..])).unwrap_or(window.len())
    }
}

/// Each token but the first, with the length of the longest run that ends just before it and equals the end of
/// `tokens`. This is the Z-algorithm read from the end, so it takes linear time even on one long loop.
pub(super) fn repeats<'a>(
    tokens: &'a [TokenId],
    runs: &'a mut Vec<usize>,
) -> impl Iterator<Item = (TokenId, usize)> + 'a {
    let back = |steps: usize| tokens[tokens.len() - 1 - steps];
    runs.clear();
    runs.push(0);
    // The match that reaches furthest back so far covers the shifts `from..until`.
    let (mut from, mut until) = (0, 0);
    (1..tokens.len()).map(move |shift| {
        let mut run = if shift < until { runs[shift - from].min(until - shift) } else { 0 };
        while shift + run < tokens.len() && back(run) == back(shift + run) {
            run += 1;
        }
        if shift + run > until {
            (from, until) = (shift, shift + run);
        }
        runs.push(run);
        (back(shift - 1), run)
    })
}
