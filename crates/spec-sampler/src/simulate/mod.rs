mod rates;

use decode_core::Rng;
pub use rates::AcceptRates;

use crate::Error;
use crate::error::check_cost;

/// What speculation adds to a step, as fractions of a plain step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    draft: f64,
    verify: f64,
}

impl Costs {
    /// The costs of drafting one token, and of verifying one more.
    pub fn new(draft: f64, verify: f64) -> Result<Self, Error> {
        Ok(Self { draft: check_cost("draft", draft)?, verify: check_cost("verify", verify)? })
    }

    /// The cost of drafting one token.
    pub fn draft(self) -> f64 {
        self.draft
    }

    /// The cost of verifying one more.
    pub fn verify(self) -> f64 {
        self.verify
    }

    fn of_step(self, length: usize) -> f64 {
        1.0 + length as f64 * (self.draft + self.verify)
    }
}

/// Draws how many tokens each step of speculation makes, for a mock engine or a capacity plan.
#[derive(Clone, Debug)]
pub struct Simulator {
    rates: AcceptRates,
    rng: Rng,
}

impl Simulator {
    /// Equal seeds give equal streams.
    pub fn new(rates: AcceptRates, seed: u64) -> Self {
        Self { rates, rng: Rng::new(seed) }
    }

    /// One step's tokens: 1 plus the drafts accepted before the first rejection, but no more than `remaining`.
    pub fn step(&mut self, remaining: usize) -> usize {
        let Some(room) = remaining.checked_sub(1) else { return 0 };
        let mut tokens = 1;
        for &rate in self.rates.as_slice().iter().take(room) {
            if self.rng.uniform() >= rate {
                break;
            }
            tokens += 1;
        }
        tokens
    }
}
