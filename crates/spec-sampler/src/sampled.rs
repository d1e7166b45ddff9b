use decode_core::{Result, Rng, TokenId};

use crate::Error;
use crate::error::check_size;

pub(crate) type Distribution = Vec<(TokenId, f32)>;

/// A chain of guesses with the whole distribution that each was drawn from, for [`Verifier::rejection`].
///
/// Rejection sampling is biased unless the guesses really were drawn from those distributions, and the length was fixed
/// beforehand. So this type does the drawing itself, and cannot be edited or trimmed.
///
/// [`Verifier::rejection`]: crate::Verifier::rejection
#[derive(Clone, Debug, Default)]
pub struct SampledChain {
    tokens: Vec<TokenId>,
    /// Each sorted by id. There may be spare ones, kept for their storage.
    distributions: Vec<Distribution>,
}

impl SampledChain {
    /// An empty chain.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the chain with `len` guesses. Given the guesses so far, `list` fills in the draft model's distribution
    /// for the next, as [`Sampler::distribution`](decode_core::Sampler::distribution) does. After an error the chain
    /// is empty.
    pub fn draw(
        &mut self,
        len: usize,
        rng: &mut Rng,
        mut list: impl FnMut(&[TokenId], &mut Vec<(TokenId, f32)>) -> Result<()>,
    ) -> Result<()> {
        self.tokens.clear();
        self.distributions.resize_with(check_size(len)?.max(self.distributions.len()), Vec::new);
        for position in 0..len {
            let distribution = &mut self.distributions[position];
            distribution.clear();
            let guess = list(&self.tokens, distribution).and_then(|()| draw_guess(distribution, position, rng));
            match guess {
                Ok(guess) => self.tokens.push(guess),
                Err(error) => {
                    self.tokens.clear();
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// The guesses.
    pub fn tokens(&self) -> &[TokenId] {
        &self.tokens
    }

    /// The chance that `token` had at `position`, which is 0 past the end.
    pub(crate) fn probability(&self, position: usize, token: TokenId) -> f32 {
        let Some(q) = self.distributions[..self.tokens.len()].get(position) else { return 0.0 };
        q.binary_search_by_key(&token, |&(token, _)| token).map_or(0.0, |index| q[index].1)
    }
}

/// Sorts `weights` by id, scales them to add up to 1, and draws the guess at `position` from them.
fn draw_guess(weights: &mut Distribution, position: usize, rng: &mut Rng) -> Result<TokenId> {
    weights.sort_unstable_by_key(|&(token, _)| token);
    let total: f64 = weights.iter().map(|&(_, weight)| f64::from(weight)).sum();
    let are_distinct = weights.is_sorted_by(|a, b| a.0 < b.0);
    let is_valid = are_distinct && total.is_finite() && weights.iter().all(|&(_, weight)| weight >= 0.0);
    for (_, weight) in weights.iter_mut() {
        *weight = (f64::from(*weight) / total) as f32;
    }
    match draw(weights.iter().copied(), rng) {
        Some(token) if is_valid => Ok(token),
        _ => Err(Error::Distribution { position }.into()),
    }
}

/// Draws a token in proportion to the positive weights, if there are any.
pub(crate) fn draw(weights: impl Iterator<Item = (TokenId, f32)> + Clone, rng: &mut Rng) -> Option<TokenId> {
    let positive = weights.filter(|&(_, weight)| weight > 0.0).map(|(token, weight)| (token, f64::from(weight)));
    let mut left = rng.uniform() * positive.clone().map(|(_, weight)| weight).sum::<f64>();
    let mut drawn = None;
    for (token, weight) in positive {
        drawn = Some(token);
        left -= weight;
        if left < 0.0 {
            break;
        }
    }
    drawn
}
