mod rates;

use decode_core::Rng;
pub use rates::AcceptRates;

use crate::Error;

/// What speculation adds to a step, as fractions of a plain step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    draft: f64,
    verify: f64,
}

impl Costs {
    /// The costs of drafting one token, and of verifying one more.
    pub fn new(draft: f64, verify: f64) -> Result<Self, Error> {
        match [("draft", draft), ("verify", verify)].into_iter().find(|(_, cost)| !(0.0..f64::INFINITY).contains(cost))
        {
            Some((name, value)) => Err(Error::Cost { name, value }),
            None => Ok(Self { draft, verify }),
        }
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
        1 + self.rates.as_slice().iter().take(room).take_while(|&&rate| self.rng.uniform() < rate).count()
    }
}
