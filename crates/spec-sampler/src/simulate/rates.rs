use std::fmt;

use super::{Costs, Error};

/// The rates that Dynamo assumes.
const DEFAULT: &str = "0.85,0.3,0,0,0";
/// The most of a bad rate that an error quotes.
const QUOTED_CHARS: usize = 40;

/// For each position of a draft, the chance that it is accepted given that those before it were.
///
/// ```
/// let rates = spec_sampler::AcceptRates::parse(Some("0.5, 0.5"), 3)?;
/// assert_eq!(rates.to_string(), "0.5,0.5,0");
/// assert_eq!(rates.expected_tokens_per_step(), 1.75);
/// # Ok::<(), spec_sampler::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct AcceptRates(Vec<f64>);

impl AcceptRates {
    /// The longest draft.
    pub const MAX_NEXTN: usize = 64;

    /// Checks every rate, then pads the list with 0 or cuts it to `nextn`.
    ///
    /// For the rates of a real run, pass [`DraftStats::advance_rates`](decode_core::DraftStats::advance_rates).
    pub fn new(rates: impl IntoIterator<Item = f64>, nextn: usize) -> Result<Self, Error> {
        Self::checked(rates.into_iter().map(|rate| (Some(rate), rate)), nextn)
    }

    /// Reads a comma-separated list, as [`new`](Self::new) takes it. Blank or absent means `0.85,0.3,0,0,0`.
    pub fn parse(text: Option<&str>, nextn: usize) -> Result<Self, Error> {
        let text = text.filter(|text| !text.trim().is_empty()).unwrap_or(DEFAULT);
        Self::checked(text.split(',').map(str::trim).map(|item| (item.parse().ok(), item)), nextn)
    }

    /// All zeros: every step makes one token.
    pub fn undiscounted(nextn: usize) -> Result<Self, Error> {
        Self::new([], nextn)
    }

    /// Each item is a rate, unless it is not a number, and how to quote it in an error.
    fn checked(items: impl Iterator<Item = (Option<f64>, impl fmt::Display)>, nextn: usize) -> Result<Self, Error> {
        if !(1..=Self::MAX_NEXTN).contains(&nextn) {
            return Err(Error::Nextn { nextn });
        }
        let mut rates = vec![0.0; nextn];
        for (index, (rate, shown)) in items.enumerate() {
            let bad =
                || Error::Rate { position: index + 1, text: shown.to_string().chars().take(QUOTED_CHARS).collect() };
            let rate = rate.filter(|rate| (0.0..=1.0).contains(rate)).ok_or_else(bad)?;
            if let Some(kept) = rates.get_mut(index) {
                // Minus zero is in the range, and would print with its sign.
                *kept = rate.abs();
            }
        }
        Ok(Self(rates))
    }

    /// The `nextn` rates.
    pub fn as_slice(&self) -> &[f64] {
        &self.0
    }

    /// The exact mean: 1 plus the sum of the running products.
    pub fn expected_tokens_per_step(&self) -> f64 {
        self.means().last().copied().unwrap_or(1.0)
    }

    /// The predicted speed-up over plain decoding for each draft length, from 1 to `nextn`.
    pub fn speedups(&self, costs: Costs) -> Vec<f64> {
        (1..).zip(self.means()).map(|(length, tokens)| tokens / costs.of_step(length)).collect()
    }

    /// The shortest draft length with the highest speed-up, or 0 if none beats plain decoding.
    pub fn best_nextn(&self, costs: Costs) -> usize {
        let (mut best_length, mut best_speedup) = (0, 1.0);
        for (length, speedup) in (1..).zip(self.speedups(costs)) {
            if speedup > best_speedup {
                (best_length, best_speedup) = (length, speedup);
            }
        }
        best_length
    }

    /// The mean tokens per step for each draft length.
    fn means(&self) -> Vec<f64> {
        let (mut means, mut reach, mut mean) = (Vec::new(), 1.0, 1.0);
        for rate in &self.0 {
            reach *= rate;
            mean += reach;
            means.push(mean);
        }
        means
    }
}

/// The text that [`parse`](AcceptRates::parse) reads.
impl fmt::Display for AcceptRates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(f64::to_string).collect::<Vec<_>>().join(","))
    }
}
